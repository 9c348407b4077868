package record

import (
	"slices"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// CauseCode says how a delivery died, as the code of a Cause does.
type CauseCode uint32

// CauseOfDeath returns the cause of a delivery that is dead.
func (d *Delivery) CauseOfDeath() CauseCode {
	code := CauseCode(d.Reason) << 16
	if code.HasStatus() && len(d.Attempts) > 0 {
		code |= CauseCode(uint16(d.Attempts[len(d.Attempts)-1].StatusCode))
	}
	return code
}

// Reason returns the delivery's status reason.
func (c CauseCode) Reason() hookwheelv1.StatusReason { return hookwheelv1.StatusReason(c >> 16) }

// Status returns the HTTP status that it died of, or 0.
func (c CauseCode) Status() int32 { return int32(uint16(c)) }

// HasStatus reports whether the last attempt's answer, or the lack of one, is part of the cause.
func (c CauseCode) HasStatus() bool {
	reason := c.Reason()
	return reason == hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED ||
		reason == hookwheelv1.StatusReason_STATUS_REASON_GONE ||
		reason == hookwheelv1.StatusReason_STATUS_REASON_STOP_STATUS
}

// AddUnresolved counts a new dead letter.
func (q *Queue) AddUnresolved(code CauseCode, delivery []byte, timeMS int64) {
	q.Unresolved++
	count := q.takeCause(code).GetCount() + 1
	q.Causes = append(q.Causes, &Cause{Code: uint32(code), Count: count, LastDelivery: delivery, LastMs: timeMS})
}

// RemoveUnresolved subtracts some dead letters from the counts.
func (q *Queue) RemoveUnresolved(code CauseCode, count uint64) {
	q.Unresolved -= count
	if old := q.takeCause(code); old.GetCount() > count {
		q.Causes = append(q.Causes, &Cause{Code: old.Code, Count: old.Count - count, LastDelivery: old.LastDelivery, LastMs: old.LastMs})
	}
}

// takeCause removes a cause and returns it, or returns nil. It changes neither the old list nor its
// items, which a reader of an earlier state may still be using.
func (q *Queue) takeCause(code CauseCode) (taken *Cause) {
	q.Causes = slices.DeleteFunc(slices.Clone(q.Causes), func(cause *Cause) bool {
		if cause.Code == uint32(code) {
			taken = cause
		}
		return cause == taken
	})
	return taken
}
