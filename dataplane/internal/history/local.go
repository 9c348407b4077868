package history

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

var errUnknownQuery = errors.New("the query is from a newer version of Hookwheel; upgrade this node")

// Local answers queries for the partitions that this node leads.
type Local struct {
	Table *routing.Table
	Clock clock.Clock
	// WhyWaiting returns the reason that a pending delivery has not ended.
	WhyWaiting func(project, id ids.ID, d *record.Delivery) hookwheelv1.StatusReason
	// InFlight returns how many attempts are under way to an endpoint.
	InFlight func(partition uint16, endpoint ids.ID) int

	recent sync.Map // A *Recent by partition.
}

// View is one partition at one instant.
type View struct {
	*Local
	Partition uint16
	Store     partition.Reader
	NowMS     int64

	live partition.Reader
}

// Read calls read with a snapshot of a replica. Without one, a delivery that
// moved between two lists during a scan could be in neither.
func (l *Local) Read(replica partition.Replica, read func(View) error) error {
	return replica.Read(func(live partition.Reader) error {
		snapshot := live.Store.(*pebble.DB).NewSnapshot()
		defer snapshot.Close()
		return read(View{Local: l, Partition: replica.Number, Store: partition.Reader{Store: snapshot}, NowMS: l.Clock.Now().UnixMilli(), live: live})
	})
}

// Answer answers an encoded record.Query.
func (l *Local) Answer(ctx context.Context, replica partition.Replica, request []byte) (answer []byte, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err = l.Read(replica, func(v View) (err error) {
		answer, err = v.answer(request)
		return err
	})
	return answer, err
}

func (v View) answer(request []byte) ([]byte, error) {
	var query record.Query
	if err := query.UnmarshalVT(request); err != nil {
		return nil, err
	}
	switch kind := query.Kind.(type) {
	case *record.Query_Events:
		return encode(v.eventPage(kind.Events))
	case *record.Query_Deliveries:
		return encode(v.deliveryPage(kind.Deliveries))
	case *record.Query_Count:
		return encode(v.count(kind.Count))
	case *record.Query_Standings:
		return encode(v.standings(kind.Standings))
	case *record.Query_Payload:
		return encode(v.payload(kind.Payload))
	case *record.Query_Details:
		return encode(v.details(kind.Details))
	case *record.Query_Usage:
		return encode(v.usage(kind.Usage))
	case *record.Query_Rejections:
		return encode(v.rejections(kind.Rejections))
	case *record.Query_Progress:
		return encode(v.progresses(kind.Progress))
	case *record.Query_Matches:
		return encode(v.matches(kind.Matches))
	case *record.Query_Targets:
		return encode(v.targets(kind.Targets))
	case *record.Query_Outbox:
		outbox := new(record.Outbox)
		_, err := v.Store.Message(keys.Outbox(nil, uint16(kind.Outbox.Target)), outbox)
		return encode(outbox, err)
	case *record.Query_Tail:
		return encode(v.tail(kind.Tail))
	case *record.Query_Stats:
		return encode(v.stats(kind.Stats))
	case *record.Query_BatchStats:
		return encode(v.batchStats(kind.BatchStats))
	case *record.Query_Activity:
		return encode(v.activity(kind.Activity))
	case *record.Query_Troubles:
		return encode(v.troubles(kind.Troubles))
	case *record.Query_DeadGroups:
		return encode(v.deadGroups(kind.DeadGroups))
	}
	return nil, errUnknownQuery
}

func encode(answer interface{ MarshalVT() ([]byte, error) }, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return answer.MarshalVT()
}

func (v View) eventPage(query *record.EventQuery) (*record.Page, error) {
	page := new(record.Page)
	last, err := v.Events(query.Selection, query.Scan, func(id ids.ID, event *record.Event) bool {
		page.Items = append(page.Items, &record.Item{Id: id[:], Event: event})
		return len(page.Items) < int(query.Limit)
	})
	page.Last = last.Bytes()
	return page, err
}

func (v View) deliveryPage(query *record.DeliveryQuery) (*record.Page, error) {
	page := new(record.Page)
	last, err := v.deliveries(query, func(id ids.ID, delivery *record.Delivery) bool {
		page.Items = append(page.Items, &record.Item{Id: id[:], Delivery: delivery})
		return len(page.Items) < int(query.Limit)
	})
	page.Last = last.Bytes()
	if err != nil || !query.WithJobs {
		return page, err
	}
	jobs := keys.Jobs(nil, ids.FromBytes(query.Selection.Project))
	for _, item := range page.Items {
		job := ids.FromBytes(item.Delivery.Event)
		item.Event = new(record.Event)
		if found, err := v.Store.Message(keys.With(jobs, job), item.Event); err != nil {
			return nil, err
		} else if !found {
			return nil, fmt.Errorf("job %s has a delivery, but is not stored", ids.Job.Format(job))
		}
		newest, err := v.newestOfJob(ids.FromBytes(query.Selection.Project), ids.FromBytes(item.Id))
		if item.Newest = newest.Bytes(); err != nil {
			return nil, err
		}
	}
	return page, nil
}

// payload and details judge expiry by the deadline alone: a record that is
// missing before then is a fault, and must not pass for retention at work.
func (v View) payload(event *record.Item) (*record.Expiring, error) {
	if v.NowMS >= event.Event.PayloadDeadlineMs {
		return &record.Expiring{Expired: true}, nil
	}
	encoded, err := v.Store.Payload(&record.Delivery{Event: event.Id, PayloadDeadlineMs: event.Event.PayloadDeadlineMs, PayloadBytes: event.Event.PayloadBytes})
	if encoded == nil && err == nil {
		return &record.Expiring{Expired: true, Missing: true}, nil
	}
	return &record.Expiring{Encoded: encoded}, err
}

func (v View) details(query *record.DetailsQuery) (*record.Expiring, error) {
	details := &record.Expiring{Expired: v.NowMS >= query.PayloadDeadlineMs}
	if details.Expired {
		return details, nil
	}
	key := keys.Details(nil, query.PayloadDeadlineMs, ids.FromBytes(query.Delivery), int(query.Number))
	found, err := v.Store.Value(key, func(value []byte) error {
		details.Encoded = append(details.Encoded, value...)
		return nil
	})
	if !found && err == nil {
		err = errors.New("the attempt's details have not expired, but are not stored")
	}
	return details, err
}

func (v View) progresses(query *record.ProgressQuery) (*record.Progresses, error) {
	answer := new(record.Progresses)
	for _, operation := range query.Operations {
		progress, err := v.Store.Progress(ids.FromBytes(operation))
		if err != nil {
			return nil, err
		}
		answer.Items = append(answer.Items, progress)
	}
	return answer, nil
}
