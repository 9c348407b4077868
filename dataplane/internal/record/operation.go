package record

// Add adds other, which may be nil, to c.
func (c *Counts) Add(other *Counts) {
	c.Selected += other.GetSelected()
	c.Created += other.GetCreated()
	c.Duplicates += other.GetDuplicates()
	c.Expired += other.GetExpired()
	c.Undeliverable += other.GetUndeliverable()
	c.Canceled += other.GetCanceled()
}

// IsFinal reports whether a partition has nothing more to do. The cursor may be nil.
func (c *Cursor) IsFinal() bool {
	return c.GetPhase() == Phase_PHASE_COMPLETED || c.GetPhase() == Phase_PHASE_STOPPED
}

// IsLater reports whether the delivery was made after its event's acceptance.
func (d *Delivery) IsLater() bool { return len(d.FailoverOf) > 0 || len(d.Replay) > 0 }

// CausingReplay returns the replay that made the delivery, or the one that it
// stands in for, if any did.
func (d *Delivery) CausingReplay() []byte {
	if len(d.Replay) > 0 {
		return d.Replay
	}
	return d.AfterReplay
}

// CopyOfEvent returns a new delivery with what d says about its event.
func (d *Delivery) CopyOfEvent() *Delivery {
	return &Delivery{
		Event:             d.Event,
		Channel:           d.Channel,
		EventType:         d.EventType,
		PayloadDeadlineMs: d.PayloadDeadlineMs,
		HistoryDeadlineMs: d.HistoryDeadlineMs,
		PayloadBytes:      d.PayloadBytes,
		Trace:             d.Trace,
	}
}
