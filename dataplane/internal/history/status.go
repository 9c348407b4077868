package history

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// statuses derives the status of each event, with one query per partition. All
// are asked, since a later delivery can be in any.
func (c *Client) statuses(ctx context.Context, scope Scope, events []*record.Item) ([]hookwheelv1.EventStatus, error) {
	if len(events) == 0 {
		return nil, nil
	}
	eventIDs, firstDeliveries := make([][]byte, len(events)), map[uint16][][]byte{}
	for i, item := range events {
		eventIDs[i] = item.Id
		for _, id := range item.Event.FirstDeliveries(ids.FromBytes(item.Id)) {
			firstDeliveries[id.Partition()] = append(firstDeliveries[id.Partition()], id[:])
		}
	}
	answers, err := askAll[record.Standings](ctx, c, c.allPartitions(), func(number uint16) *record.Query {
		query := &record.StandingsQuery{Project: scope.Project[:], FirstDeliveries: firstDeliveries[number], Events: eventIDs}
		return &record.Query{Kind: &record.Query_Standings{Standings: query}}
	})
	if err != nil {
		return nil, err
	}

	known := arrived{byID: map[ids.ID]*record.Standing{}, later: map[ids.ID][]*record.Standing{}}
	for _, answer := range answers {
		known.add(answer)
	}
	statuses := make([]hookwheelv1.EventStatus, len(events))
	for i, item := range events {
		statuses[i] = known.status(scope, ids.FromBytes(item.Id), item.Event)
	}
	return statuses, nil
}

// arrived is the deliveries that are in their partitions.
type arrived struct {
	byID  map[ids.ID]*record.Standing
	later map[ids.ID][]*record.Standing // By event.
}

func (a arrived) add(answer *record.Standings) {
	for _, s := range answer.First {
		a.byID[ids.FromBytes(s.Delivery)] = s
	}
	for _, s := range answer.Later {
		event := ids.FromBytes(s.Event)
		a.byID[ids.FromBytes(s.Delivery)] = s
		a.later[event] = append(a.later[event], s)
	}
}

// awaitsFailover reports whether a delivery's successor is still on its way.
func (a arrived) awaitsFailover(s *record.Standing) bool {
	return len(s.Failover) > 0 && a.byID[ids.FromBytes(s.Failover)] == nil
}

func (a arrived) status(scope Scope, id ids.ID, event *record.Event) hookwheelv1.EventStatus {
	newest := map[ids.ID]*record.Standing{} // By endpoint.
	for _, s := range a.later[id] {
		if !scope.Owns(ids.FromBytes(s.Queue)) {
			continue
		}
		if a.awaitsFailover(s) {
			return hookwheelv1.EventStatus_EVENT_STATUS_PENDING
		}
		if queue := ids.FromBytes(s.Queue); bytes.Compare(s.Delivery, newest[queue].GetDelivery()) > 0 {
			newest[queue] = s
		}
	}
	for queue, delivery := range event.FirstDeliveries(id) {
		if !scope.Owns(queue) {
			continue
		}
		s := a.byID[delivery]
		if s == nil || a.awaitsFailover(s) {
			return hookwheelv1.EventStatus_EVENT_STATUS_PENDING
		}
		// A later delivery is newer even if a slow clock gave it a lower id.
		if newest[queue] == nil {
			newest[queue] = s
		}
	}
	maps.DeleteFunc(newest, func(_ ids.ID, s *record.Standing) bool { return s.Ephemeral })
	return combine(newest)
}

func combine(newest map[ids.ID]*record.Standing) hookwheelv1.EventStatus {
	successes := 0
	for _, s := range newest {
		switch s.Status {
		case pending:
			return hookwheelv1.EventStatus_EVENT_STATUS_PENDING
		case succeeded:
			successes++
		}
	}
	switch {
	case len(newest) == 0:
		return hookwheelv1.EventStatus_EVENT_STATUS_UNROUTED
	case successes == len(newest):
		return hookwheelv1.EventStatus_EVENT_STATUS_SUCCEEDED
	case successes == 0:
		return hookwheelv1.EventStatus_EVENT_STATUS_FAILED
	}
	return hookwheelv1.EventStatus_EVENT_STATUS_PARTIAL
}

// standings is the partition's side of statuses.
func (v View) standings(query *record.StandingsQuery) (answer *record.Standings, err error) {
	project := ids.FromBytes(query.Project)
	answer = new(record.Standings)
	if answer.First, err = v.firstStandings(project, query.FirstDeliveries); err != nil {
		return nil, err
	}

	var lists []*list
	for _, event := range query.Events {
		lists = append(lists, storedList(keys.LaterDeliveries(nil, project, ids.FromBytes(event))))
	}
	w := walk{store: v.Store, records: keys.Deliveries(nil, project), span: allIDs(), scan: wholeScan()}
	_, err = w.run(lists, func(id ids.ID, encoded []byte) (bool, error) {
		var delivery record.Delivery
		err := delivery.UnmarshalVT(encoded)
		if encoded != nil {
			answer.Later = append(answer.Later, standingOf(id[:], &delivery))
		}
		return true, err
	})
	return answer, err
}

// firstStandings reads with one iterator, in order: an event's first deliveries
// are neighbors, so a page costs the same however deep the store has grown.
func (v View) firstStandings(project ids.ID, deliveries [][]byte) (found []*record.Standing, err error) {
	list := keys.Deliveries(nil, project)
	iterator, err := v.Store.Store.NewIter(&pebble.IterOptions{LowerBound: list, UpperBound: keys.End(list)})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, iterator.Close()) }()
	slices.SortFunc(deliveries, bytes.Compare)
	key := slices.Clone(list)
	for _, id := range deliveries {
		if key = append(key[:len(list)], id...); !iterator.SeekGE(key) {
			return found, iterator.Error()
		} else if !bytes.Equal(iterator.Key(), key) {
			continue
		}
		var delivery record.Delivery
		value, err := iterator.ValueAndErr()
		if err = errors.Join(err, delivery.UnmarshalVT(value)); err != nil {
			return nil, err
		}
		found = append(found, standingOf(id, &delivery))
	}
	return found, nil
}

// wholeScan never gives up, for a status that missed a delivery would be wrong.
func wholeScan() *record.Scan {
	const unlimited = 1<<31 - 1
	return &record.Scan{Records: unlimited, Bytes: unlimited}
}

func standingOf(id []byte, d *record.Delivery) *record.Standing {
	return &record.Standing{Delivery: id, Event: d.Event, Queue: d.Queue, Status: d.Status, Failover: d.Failover, Ephemeral: d.Ephemeral}
}
