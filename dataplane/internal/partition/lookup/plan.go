package lookup

import (
	"errors"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Some indexes are kept per queue. Past these limits, opening them all would
// cost more than a page should, and the project's own list is scanned instead.
const (
	mostQueues    = 100_000
	mostLists     = 20_000
	mostEndpoints = 1000
	// Successes are most of a project's list, so merging pays only for a few endpoints.
	mostSuccessLists = 256
)

// planDeliveries returns the narrowest lists that contain every match.
func (v View) planDeliveries(m *deliveryMatcher) ([]*list, error) {
	switch {
	case len(m.statuses) == 0:
		return nil, nil
	case len(m.ids) > 0:
		return []*list{v.listInPartition(m.ids)}, nil
	case len(m.events) > 0:
		return eventLists(m), nil
	case len(m.replays) > 0:
		return replayLists(m), nil
	case m.unresolved:
		return unresolvedLists(m), nil
	case len(m.endpoints) > 0 && len(m.endpoints) <= mostEndpoints:
		return v.endpointLists(m), nil
	case m.jobsOnly || !slices.Contains(m.statuses, succeeded) || !slices.Contains(m.statuses, dead):
		if lists, complete, err := v.statusLists(m); complete || err != nil {
			return lists, err
		}
	}
	return []*list{storedList(keys.Deliveries(nil, m.project))}, nil
}

func eventLists(m *deliveryMatcher) (lists []*list) {
	for event := range m.events {
		if !m.laterOnly {
			lists = append(lists, &list{prefix: keys.Deliveries(nil, m.project), span: MomentOf(event)})
		}
		lists = append(lists, storedList(keys.LaterDeliveries(nil, m.project, event)))
	}
	return lists
}

func replayLists(m *deliveryMatcher) (lists []*list) {
	for replay := range m.replays {
		lists = append(lists, storedList(keys.Replayed(nil, m.project, replay)))
	}
	return lists
}

func unresolvedLists(m *deliveryMatcher) (lists []*list) {
	if len(m.endpoints) <= mostEndpoints {
		for endpoint := range m.endpoints {
			lists = append(lists, storedList(keys.UnresolvedOf(nil, m.project, endpoint)))
		}
	}
	switch {
	case len(lists) > 0:
		return lists
	case m.jobsOnly:
		return []*list{storedList(keys.UnresolvedOf(nil, m.project, m.project))}
	}
	return []*list{storedList(keys.Unresolved(nil, m.project))}
}

func (v View) endpointLists(m *deliveryMatcher) (lists []*list) {
	for id := range m.endpoints {
		if endpoint := v.Table.Endpoint(id); endpoint != nil && !endpoint.Spread && endpoint.Partition != v.Partition {
			continue
		}
		for _, status := range m.statuses {
			if status == pending {
				lists = appendPending(lists, m.project, id)
			} else {
				lists = append(lists, storedList(keys.Ended(nil, m.project, id, status)))
			}
		}
	}
	return lists
}

func appendPending(lists []*list, project, queue ids.ID) []*list {
	return append(lists, storedList(keys.Fresh(nil, project, queue)), storedList(keys.Waiting(nil, project, queue)))
}

// statusLists returns the lists by status of a whole project, or of its jobs. If there are too
// many, complete is false.
func (v View) statusLists(m *deliveryMatcher) (lists []*list, complete bool, err error) {
	for _, status := range m.statuses {
		switch {
		case status == pending:
		case m.jobsOnly || status == succeeded:
			lists = append(lists, storedList(keys.Ended(nil, m.project, m.project, status)))
		default:
			lists = append(lists, storedList(keys.Unsuccessful(nil, m.project, status)))
		}
	}
	wantsPending, wantsSuccesses := slices.Contains(m.statuses, pending), slices.Contains(m.statuses, succeeded) && !m.jobsOnly
	if !wantsPending && !wantsSuccesses {
		return lists, true, nil
	}
	successLists := 0
	complete, err = v.queues(m.project, func(id ids.ID, queue *record.Queue) bool {
		if wantsPending && queue.Pending > 0 && (queue.Jobs || !m.jobsOnly) {
			lists = appendPending(lists, m.project, id)
		}
		if wantsSuccesses && queue.LastSuccessMs != 0 {
			lists = append(lists, storedList(keys.Ended(nil, m.project, id, succeeded)))
			successLists++
		}
		return len(lists) <= mostLists && successLists <= mostSuccessLists
	})
	return lists, complete, err
}

// queues visits a project's queues, and reports whether it saw them all.
func (v View) queues(project ids.ID, visit func(ids.ID, *record.Queue) (more bool)) (complete bool, err error) {
	prefix, seen := keys.Queues(nil, project), 0
	complete = true
	err = v.Store.Scan(prefix, keys.End(prefix), func(key, value []byte) (bool, error) {
		var queue record.Queue
		if err := queue.UnmarshalVT(value); err != nil {
			return false, err
		}
		seen++
		complete = seen <= mostQueues && visit(keys.LastID(key), &queue)
		return complete, v.turn.step(len(value))
	})
	return complete, err
}

// endpointQueue reads an endpoint's queue, which is empty if it never had work.
func (v View) endpointQueue(project, endpoint ids.ID) (*record.Queue, error) {
	queue := new(record.Queue)
	_, err := v.Store.Message(keys.With(keys.Queues(nil, project), endpoint), queue)
	if queue.Jobs || endpoint == project {
		queue.Reset() // The id came from a user, and names a queue that is not an endpoint's.
	}
	return queue, errors.Join(err, v.turn.step(0))
}
