package record

import "time"

// AwaitsExpiry reports whether the delivery's payload has expired by the clock, but
// not by the time that is confirmed. It must then be neither sent nor ended.
func (d *Delivery) AwaitsExpiry(now, confirmed time.Time) bool {
	return confirmed.UnixMilli() < d.PayloadDeadlineMs && d.PayloadDeadlineMs <= now.UnixMilli()
}
