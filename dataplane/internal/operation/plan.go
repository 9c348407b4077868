package operation

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/intake"
	"github.com/hookwheel/hookwheel/dataplane/internal/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// sendBytes bounds the payloads that one step reads or hands off.
const sendBytes = 4 << 20

var errBehind = errors.New("this node's configuration is behind that of the deliveries")

// plan fills in the step that follows a cursor, which is nil at the start.
func (w *worker) plan(ctx context.Context, step *record.Step, operation *routing.Operation, cursor *record.Cursor) error {
	if operation.Stop {
		step.Cursor = &record.Cursor{Phase: record.Phase_PHASE_STOPPED}
		return nil
	}
	c, err := w.compile(operation)
	if err != nil {
		return err
	}
	if cursor.GetPhase() == selecting {
		return w.planSelecting(ctx, step, c, cursor)
	}
	return w.replica.Read(func(store partition.Reader) error { return w.planSending(store, step, c, cursor) })
}

func (w *worker) planSelecting(ctx context.Context, step *record.Step, c *selection, cursor *record.Cursor) (err error) {
	step.Cursor = &record.Cursor{Phase: record.Phase_PHASE_COMPLETED}
	span := &record.IdRange{From: cursor.GetFrom(), Before: cursor.GetBefore()}
	if cursor == nil {
		if span, err = c.bound(ctx, w.replica.Number); span == nil {
			return err
		}
	}
	matches, rest, err := c.next(ctx, w.replica.Number, span)
	if rest != nil {
		step.Cursor = &record.Cursor{From: rest.From, Before: rest.Before}
	} else if !c.Cancels {
		step.Cursor = &record.Cursor{Phase: record.Phase_PHASE_SENDING}
	}
	if c.Cancels {
		step.End = w.cancellation(c.Project, matches)
		return err
	}
	step.Counts.Selected = uint64(len(matches))
	for _, m := range matches {
		step.Matches = append(step.Matches, slices.Concat(m.Event, m.id[:]))
	}
	return err
}

func (w *worker) cancellation(project ids.ID, matches []match) *record.End {
	end := &record.End{
		Project: project[:],
		Status:  hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED,
		Reason:  hookwheelv1.StatusReason_STATUS_REASON_CANCELED,
		TimeMs:  w.intake.Clock.Now().UnixMilli(),
	}
	for _, m := range matches {
		end.Deliveries = append(end.Deliveries, m.id.Bytes())
	}
	return end
}

func (w *worker) planSending(store partition.Reader, step *record.Step, c *selection, cursor *record.Cursor) error {
	step.Cursor = &record.Cursor{Phase: record.Phase_PHASE_COMPLETED}
	list := keys.Matches(nil, c.ID)
	examined, size := 0, 0
	return store.Scan(slices.Concat(list, cursor.Match, []byte{0}), keys.End(list), func(key, _ []byte) (bool, error) {
		step.Cursor.Phase, step.Cursor.Match = record.Phase_PHASE_SENDING, bytes.Clone(key[len(list):])
		m, err := readMatch(store, c.Project, ids.ID(step.Cursor.Match), keys.LastID(key))
		if err != nil {
			return false, err
		}
		moved, err := w.addResend(store, step, c, m)
		examined, size = examined+1, size+moved
		return examined < partition.FanOutBatch && size < sendBytes, err
	})
}

// readMatch returns one with no deadline if retention has removed it.
func readMatch(store partition.Reader, project, eventID, deliveryID ids.ID) (match, error) {
	if deliveryID.IsZero() {
		event := new(record.Event)
		_, err := store.Message(keys.With(keys.Events(nil, project), eventID), event)
		return matchOfEvent(eventID, event), err
	}
	m := match{deliveryID, new(record.Delivery)}
	_, err := store.Message(keys.With(keys.Deliveries(nil, project), deliveryID), m.Delivery)
	return m, err
}

// addResend returns how many bytes of payload the match costs.
func (w *worker) addResend(store partition.Reader, step *record.Step, c *selection, m match) (moved int, err error) {
	index, undeliverable := w.table.Index(), step.Counts.Undeliverable
	queue, endpoint := w.aim(c, m, step.Counts)
	if step.Counts.Undeliverable > undeliverable && c.to.IsZero() {
		return 0, checkDeleted(store, c.Project, ids.FromBytes(m.Queue), index)
	} else if queue.IsZero() {
		return 0, nil
	}
	// Another replay may have followed it since it was selected. None can before this step commits, as they take turns.
	if c.deliveries.GetUnresolved() {
		if unresolved, err := store.IsUnresolved(c.Project, m.id); !unresolved || err != nil {
			step.Counts.Duplicates++
			return 0, err
		}
	}

	recipient := &record.Recipient{Queue: m.Queue, Partition: uint32(w.replica.Number)}
	if endpoint != nil {
		var payload record.Payload
		if endpoint.Ordered() {
			encoded, err := store.Payload(m.Delivery)
			if err = errors.Join(err, payload.UnmarshalVTUnsafe(encoded)); err != nil {
				return 0, err
			}
		}
		recipient = intake.Recipient(endpoint, ids.FromBytes(m.Channel), &payload)
		if endpoint.Ordered() || endpoint.Partition != w.replica.Number {
			moved = int(m.PayloadBytes)
		}
	}
	now := w.intake.Clock.Now()
	recipient.Delivery = w.intake.IDs.New(now, uint16(recipient.Partition)).Bytes()
	template := m.CopyOfEvent()
	// A due time puts it in the list of retries, which takes turns with that of new events.
	template.Replay, template.ReplayOf, template.DueMs = c.ID[:], m.id.Bytes(), now.UnixMilli()
	step.Resends = append(step.Resends, &record.Enqueue{
		Project: c.Project[:], Template: template, Recipients: []*record.Recipient{recipient}, CatalogIndex: w.table.Index(),
	})
	return moved, nil
}

// checkDeleted makes sure that an endpoint is not merely newer than the table.
func checkDeleted(store partition.Reader, project, endpoint ids.ID, tableIndex uint64) error {
	var queue record.Queue
	_, err := store.Message(keys.With(keys.Queues(nil, project), endpoint), &queue)
	if err == nil && tableIndex < queue.CatalogIndex {
		return errBehind
	}
	return err
}
