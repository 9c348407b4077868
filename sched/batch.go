package sched

const (
	// A BatchLimit doubles after a number of successes, which is within these bounds.
	leastPatience, mostPatience = 4, 1024
	// itemBytes is about what a batch's body adds to each event.
	itemBytes = 160
)

// BatchLimit finds the largest body that a recipient takes. A refusal halves it, and a run of successes doubles
// it. Each time that the doubled size is refused too, the run must be twice as long. The zero value has no limit.
type BatchLimit struct {
	bytes               int // It is 0 while there is no limit.
	successes, patience int
	doubled             bool // It has done so since the last refusal.
}

// Bytes returns the limit, which is at most the one that the recipient's owner has set.
func (l *BatchLimit) Bytes(configured int) int {
	if l.bytes == 0 || l.bytes >= configured {
		l.bytes = 0
		return configured
	}
	return l.bytes
}

// Refused records that a body of this size was too large.
func (l *BatchLimit) Refused(bytes int) {
	if half := max(bytes/2, 1); l.bytes == 0 || half < l.bytes {
		l.bytes = half
	}
	if l.doubled {
		l.patience = min(2*l.patience, mostPatience)
	}
	l.successes, l.patience, l.doubled = 0, max(l.patience, leastPatience), false
}

// Succeeded records that a body was taken.
func (l *BatchLimit) Succeeded() {
	if l.successes++; l.bytes == 0 || l.successes < l.patience {
		return
	}
	if l.doubled { // The last doubling has held, so the recipient may have changed.
		l.patience = leastPatience
	}
	const beyondAnyLimit = 1 << 29
	l.bytes, l.successes, l.doubled = min(2*l.bytes, beyondAnyLimit), 0, true
}

// BatchGrowth estimates the size of a batch's body from the stored size of its events. Encodings and
// transforms make the two differ, so it goes by the last batch. The zero value is ready.
type BatchGrowth struct{ factor float64 }

// Estimate returns the likely size of a body.
func (g BatchGrowth) Estimate(events, storedBytes int) int {
	bytes := events*itemBytes + storedBytes
	if g.factor == 0 {
		return bytes
	}
	return int(float64(bytes) * g.factor)
}

// Learn records the true size of a body with at least one event.
func (g *BatchGrowth) Learn(events, storedBytes, bodyBytes int) {
	g.factor = float64(bodyBytes) / float64(events*itemBytes+storedBytes)
}
