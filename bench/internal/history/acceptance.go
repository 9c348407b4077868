package history

import (
	"math"
	"net/http"
	"time"
)

func (x *index) onlyUnavailable() Invariant {
	result := Invariant{Name: OnlyUnavailable}
	for _, submission := range x.Submissions {
		if submission.Status != 0 {
			result.Expect(submission.Acknowledged() || submission.Status == http.StatusServiceUnavailable, submission.String)
		}
	}
	return result
}

// minoritySilent looks only at bulk events: a keyed one may repeat an event that
// a majority had already stored. A request may wait until the minority ends.
func (x *index) minoritySilent() Invariant {
	result := Invariant{Name: MinoritySilent}
	for _, minority := range x.Minorities {
		for _, s := range x.Submissions {
			if s.Node == minority.Node && minority.contains(s.Start) && x.Events[s.Event] == Bulk {
				result.Expect(!s.Acknowledged() || s.End > minority.End, s.String)
			}
		}
	}
	return result
}

func (x *index) graceful() Invariant {
	result := Invariant{Name: GracefulRestart}
	for _, submission := range x.Submissions {
		if within(x.Graceful, submission.Start) {
			result.Expect(submission.Acknowledged(), submission.String)
		}
	}
	return result
}

// Recovery is how long after a leader's kill -9 a new bulk event was first
// acknowledged, and how long until both bulk endpoints had a new event.
type Recovery struct{ Acceptance, Delivery time.Duration }

// Recoveries measures the recovery from each kill. One that never came is
// enormous.
func Recoveries(h History) (recoveries []Recovery) {
	const never = time.Duration(math.MaxInt64)
	for _, kill := range h.Kills {
		accepted, near, far := never, never, never
		for _, s := range h.Submissions {
			if s.Event >= kill.FirstEvent && s.Acknowledged() && h.Events[s.Event] == Bulk {
				accepted = min(accepted, s.End)
			}
		}
		for _, a := range h.Arrivals {
			switch {
			case a.Event < kill.FirstEvent:
			case a.Endpoint == BulkNear:
				near = min(near, a.Start)
			case a.Endpoint == BulkFar:
				far = min(far, a.Start)
			}
		}
		recoveries = append(recoveries, Recovery{Acceptance: accepted - kill.At, Delivery: max(near, far) - kill.At})
	}
	return recoveries
}
