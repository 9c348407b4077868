package replay

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/history"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	selecting = record.Phase_PHASE_UNSPECIFIED

	// What one step examines.
	selectRecords = 1024
	selectBytes   = 2 << 20

	// clockSkew is how far the clock that made an id may be ahead of the one that timed an operation.
	clockSkew = 5 * time.Second
)

// selection is an operation's filter, compiled. It is not safe for concurrent use.
type selection struct {
	*routing.Operation
	history *history.Client
	clock   clock.Clock
	to      ids.ID // Zero sends each delivery to its own recipient.
	span    *record.IdRange
	// prompt says that the operation has only just reached this node.
	prompt bool
	// arrived is when it reached this node, by this node's clock, or zero if that is unknown.
	arrived time.Time

	// One of these is set.
	deliveries *record.DeliverySelection
	events     *record.EventSelection
}

// match is a selected delivery, or a selected event in the shape of one with no id.
type match struct {
	id ids.ID
	*record.Delivery
	// unresolved says that it is known to be an unresolved dead letter.
	unresolved bool
}

// partition returns the partition that selected the match, and that has its payload.
func (m match) partition() uint16 {
	if m.id.IsZero() {
		return ids.FromBytes(m.Event).Partition()
	}
	return m.id.Partition()
}

// Check returns a *routing.FieldError if an operation's filter is malformed.
func (s *Service) Check(operation *routing.Operation) error {
	_, err := s.compile(operation)
	return err
}

func (s *Service) compile(operation *routing.Operation) (*selection, error) {
	c := &selection{Operation: operation, history: s.history, clock: s.intake.Clock}
	c.to, _ = ids.Endpoint.Parse(operation.Message.ToEndpoint)
	scope := history.Scope{Project: operation.Project, Owned: operation.Owned, Stored: !operation.ID.IsZero()}
	var err error
	if filter := operation.Message.GetEventFilter(); filter != nil {
		scope.Channels = parse(ids.Channel, filter.Channels)
		c.events, err = history.CompileEvents(scope, filter)
		c.span = c.events.Range
		if wrong, ok := errors.AsType[*routing.FieldError](err); ok {
			wrong.Field = "event_" + wrong.Field
		}
		return c, err
	}
	filter := operation.Message.GetFilter()
	scope.Channels, scope.Endpoints = parse(ids.Channel, filter.GetChannels()), parse(ids.Endpoint, filter.GetEndpoints())
	c.deliveries, err = history.CompileDeliveries(scope, filter)
	c.span = c.deliveries.Range
	if operation.Cancels {
		c.deliveries.Statuses = []hookwheelv1.DeliveryStatus{hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING}
	}
	return c, err
}

// parse turns a malformed id into one that matches nothing.
func parse(kind ids.Kind, texts []string) []ids.ID {
	parsed := make([]ids.ID, len(texts))
	for i, text := range texts {
		parsed[i], _ = kind.Parse(text)
	}
	return parsed
}

func (c *selection) scan(ctx context.Context, number uint16, span *record.IdRange, scan *record.Scan) (history.Page[*record.Item], error) {
	if c.events != nil {
		c.events.Range = span
		return c.history.ScanEvents(ctx, history.Scope{Project: c.Project, Owned: c.Owned}, number, c.events, c.Message.GetEventFilter().Statuses, scan)
	}
	c.deliveries.Range = span
	return c.history.ScanDeliveries(ctx, number, c.deliveries, scan)
}

// bound returns the ids that a partition is to examine, or nil if there are
// none. They end with the highest that it holds now, or at the cutoff.
func (c *selection) bound(ctx context.Context, number uint16) (*record.IdRange, error) {
	top, err := c.scan(ctx, number, c.span, &record.Scan{Records: 1, Bytes: selectBytes})
	highest := top.Next
	if len(top.Items) > 0 {
		highest = ids.FromBytes(top.Items[0].Id)
	}
	if highest.IsZero() || err != nil {
		return nil, err
	}
	above := history.Resume(nil, &record.Scan{OldestFirst: true}, highest).From
	if cutoff, applies := c.cutoff(highest); applies {
		above = cutoff[:]
	}
	return &record.IdRange{From: c.span.GetFrom(), Before: above}, nil
}

// cutoff returns the lowest id that was made too long after the operation was
// due, which matters to a partition that begins late. It does not apply where an
// id's time proves nothing: to ids that the caller named, and so had, or if the
// highest is from the future, which means that some clock has been wrong.
func (c *selection) cutoff(highest ids.ID) (cutoff ids.ID, applies bool) {
	named := len(c.deliveries.GetIds())+len(c.events.GetIds()) > 0
	if c.Message.CreateTime == nil || named || highest.Time().After(c.clock.Now().Add(clockSkew)) {
		return ids.ID{}, false
	}
	// The partition is not late if a slow clock on the operation's node explains the delay.
	if c.prompt && c.clock.Now().Sub(c.due()) <= clock.MaxSkew+clockSkew {
		return ids.ID{}, false
	}
	cutoff = ids.Floor(c.due().Add(clockSkew + time.Millisecond))
	return cutoff, cutoff.Compare(highest) <= 0
}

// due returns when the operation was asked for or scheduled. A dry run is due now.
func (c *selection) due() time.Time {
	if c.Message.CreateTime == nil {
		return c.clock.Now()
	}
	due := c.Message.CreateTime.AsTime()
	if scheduled := c.Message.ScheduleTime.AsTime(); scheduled.After(due) {
		return scheduled
	}
	return due
}

// start returns the time after which a delivery's success makes a replay of it
// needless. This node's clock times those successes, so its time of arrival is
// preferred, unless the replay is scheduled or came later than a slow clock explains.
func (c *selection) start() time.Time {
	due := c.due()
	scheduled := c.Message.ScheduleTime.AsTime().After(c.Message.CreateTime.AsTime())
	if scheduled || c.arrived.IsZero() || c.arrived.Sub(due) > clock.MaxSkew+clockSkew {
		return due
	}
	return c.arrived
}

// selectsDeliveriesIn reports whether the operation may select deliveries of a partition.
func (c *selection) selectsDeliveriesIn(number uint16) bool {
	return c.deliveries != nil && c.history.MayHold(number, c.deliveries)
}

// next returns the first matches in a span, and what is left of it, or nil.
func (c *selection) next(ctx context.Context, number uint16, span *record.IdRange) (matches []match, rest *record.IdRange, err error) {
	// Canceling a lane from its head would release each next delivery to be sent.
	scan := &record.Scan{OldestFirst: !c.Cancels, Records: selectRecords, Bytes: selectBytes}
	page, err := c.scan(ctx, number, span, scan)
	if err != nil {
		return nil, nil, err
	}
	for _, item := range page.Items {
		if c.events != nil {
			matches = append(matches, match{Delivery: item.Event.AsDelivery(ids.FromBytes(item.Id))})
		} else {
			matches = append(matches, match{ids.FromBytes(item.Id), item.Delivery, c.deliveries.Unresolved})
		}
	}
	// A partition that began sooner may already have sent some here.
	matches = slices.DeleteFunc(matches, func(m match) bool { return bytes.Equal(m.CausingReplay(), c.ID[:]) })
	if !page.Next.IsZero() {
		rest = history.Resume(span, scan, page.Next)
	}
	return matches, rest, nil
}

// aim returns the queue that a match goes to, with its endpoint unless it is a
// job's. If it goes nowhere, the queue is zero and the reason is counted.
func (s *Service) aim(c *selection, m match, counts *record.Counts) (queue ids.ID, endpoint *routing.Endpoint) {
	switch queue = ids.FromBytes(m.Queue); {
	case s.intake.Clock.Now().UnixMilli() >= m.PayloadDeadlineMs:
		counts.Expired++
		return ids.ID{}, nil
	case m.IsJob() && c.to.IsZero():
		return queue, nil
	case !c.to.IsZero():
		queue = c.to
	}
	if endpoint = s.table.Endpoint(queue); endpoint == nil || m.IsJob() {
		counts.Undeliverable++
		return ids.ID{}, nil
	}
	return queue, endpoint
}
