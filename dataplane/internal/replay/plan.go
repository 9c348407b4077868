package replay

import (
	"context"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// planSelecting fills in a step that stores or cancels the matches after a
// cursor, which is nil at the start.
func (w *worker) planSelecting(ctx context.Context, step *record.Step, c *selection, cursor *record.Cursor) (err error) {
	var matches []match
	span := &record.IdRange{From: cursor.GetFrom(), Before: cursor.GetBefore()}
	if cursor == nil {
		span, err = c.bound(ctx, w.replica.Number)
	}
	if span != nil {
		matches, span, err = c.next(ctx, w.replica.Number, span)
	}
	switch sendsAll := w.sendsAll(c); {
	case span != nil:
		step.Cursor = &record.Cursor{From: span.From, Before: span.Before}
	case c.Cancels, cursor == nil && len(matches) == 0 && !sendsAll:
		step.Cursor = &record.Cursor{Phase: record.Phase_PHASE_COMPLETED}
	default:
		step.Cursor = &record.Cursor{Phase: record.Phase_PHASE_SENDING, SendsAll: sendsAll}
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

// sendsAll reports whether this partition holds a replay's to_endpoint.
func (w *worker) sendsAll(c *selection) bool {
	endpoint := w.table.Endpoint(c.to)
	return endpoint != nil && endpoint.Partition == w.replica.Number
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
