package history

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// smallCount is how many deliveries are cheap enough to look at one by one.
const smallCount = 1000

func (v View) count(query *record.DeliveryQuery) (*record.Count, error) {
	stored, known, err := v.counters(query.Selection)
	if err != nil {
		return nil, err
	}
	if known && stored == 0 && query.Selection.Unresolved {
		return &record.Count{Exact: true}, nil
	}
	if known && stored > smallCount {
		end, err := v.oldEnd(query.Selection)
		if err != nil || end.complete {
			return &record.Count{Count: stored - end.expired, Exact: true}, err
		}
	}
	count := new(record.Count)
	last, err := v.deliveries(query, func(ids.ID, *record.Delivery) bool {
		count.Count++
		return true
	})
	count.Exact = last.IsZero()
	return count, err
}

// counters returns how many stored deliveries match, if the queues count that.
func (v View) counters(s *record.DeliverySelection) (stored uint64, known bool, err error) {
	counted := &record.DeliverySelection{Project: s.Project, Endpoints: s.Endpoints, JobsOnly: s.JobsOnly, Statuses: s.Statuses, Unresolved: s.Unresolved}
	if s.Unresolved {
		counted.Reasons, counted.StatusCodes = s.Reasons, s.StatusCodes
	}
	statuses := possibleStatuses(s)
	if counted.SizeVT() != s.SizeVT() || slices.ContainsFunc(statuses, func(status hookwheelv1.DeliveryStatus) bool { return status != pending && status != dead }) {
		return 0, false, nil
	}
	project := ids.FromBytes(s.Project)
	byCause := true
	add := func(id ids.ID, queue *record.Queue) bool {
		if s.JobsOnly && !queue.Jobs && id != project {
			return true
		}
		if slices.Contains(statuses, pending) {
			stored += queue.Pending
		}
		if slices.Contains(statuses, dead) && s.Unresolved {
			var unresolved uint64
			unresolved, byCause = countCauses(queue, s)
			stored += unresolved
		} else if slices.Contains(statuses, dead) {
			stored += queue.Dead
		}
		return byCause
	}
	if len(s.Endpoints) == 0 {
		known, err = v.queues(project, add)
		return stored, known, err
	}
	for endpoint := range idChoice(s.Endpoints) {
		queue, err := v.endpointQueue(project, endpoint)
		if err != nil {
			return 0, false, err
		}
		if !add(endpoint, queue) {
			return 0, false, nil
		}
	}
	return stored, true, nil
}

// countCauses returns how many of a queue's dead letters have the selected reasons
// and status codes. That is not known if a cause leaves the code open.
func countCauses(queue *record.Queue, s *record.DeliverySelection) (count uint64, known bool) {
	for _, cause := range queue.Causes {
		switch code := record.CauseCode(cause.Code); {
		case len(s.Reasons) > 0 && !slices.Contains(s.Reasons, code.Reason()):
		case len(s.StatusCodes) > 0 && !code.HasStatus():
			return 0, false
		case len(s.StatusCodes) == 0 || slices.Contains(s.StatusCodes, uint32(code.Status())):
			count += cause.Count
		}
	}
	return count, true
}

// oldEnd describes the oldest of some deliveries. Counters go down only when
// retention removes records, but a deadline holds at once.
type oldEnd struct {
	expired  uint64 // How many are past their history deadline, before oldest.
	oldest   ids.ID // The first that is not, if any.
	complete bool   // False if the scan gave up first.
}

func (v View) oldEnd(selection *record.DeliverySelection) (end oldEnd, err error) {
	m, err := v.newDeliveryMatcher(selection)
	if err != nil {
		return end, err
	}
	scan := &record.Scan{OldestFirst: true, Records: scanRecords, Bytes: scanBytes}
	last, err := v.walkDeliveries(m, scan, nil, func(id ids.ID, d *record.Delivery) bool {
		switch expired := v.NowMS >= d.HistoryDeadlineMs; {
		case !m.matches(id, d) || !m.reasons.allows(d.Reason):
			end.complete = m.unresolved && !expired // It has another cause, but shows that the expired ones are behind.
		case expired:
			end.expired++
		default:
			end.oldest, end.complete = id, true
		}
		return !end.complete
	})
	end.complete = end.complete || last.IsZero()
	return end, err
}
