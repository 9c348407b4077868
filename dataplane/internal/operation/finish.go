package operation

import (
	"context"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/intake"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// finish ends an operation once every partition has, if this one is its home.
func (w *worker) finish(ctx context.Context, operation *routing.Operation, progress *record.Progress) error {
	if home, found := w.home(operation.Project); !found || home != w.replica.Number || progress.Ending != nil {
		return nil
	}
	// A partition's counts grow until all the others are final, so they are read once more after that.
	var state State
	for range 2 {
		err := poll(ctx, func() (bool, error) {
			states, err := w.gather(ctx, []ids.ID{operation.ID})
			if err != nil {
				return false, err
			}
			state = states[0]
			listed, _ := w.table.Operation(operation.ID)
			return state.final || state.Ending != nil || listed == nil, nil
		})
		if err != nil || !state.final {
			return err
		}
	}

	ending := &record.Ending{Counts: state.Counts, Stopped: state.stopped, TimeMs: w.intake.Clock.Now().UnixMilli()}
	command := &record.Finish{Operation: operation.ID[:], Ending: ending}
	if !operation.Cancels {
		accept, err := w.intake.DraftNotification(operation.Project, notification(operation, ending))
		if err != nil {
			return err
		}
		command.Notification = accept.GetAccept()
	}
	return w.replica.Commit(ctx, &record.Command{Kind: &record.Command_Finish{Finish: command}})
}

func notification(operation *routing.Operation, ending *record.Ending) intake.Notification {
	counts := ending.Counts
	data := &intake.ReplayData{
		Replay: ids.Replay.Format(operation.ID), Status: "completed", Actor: operation.Message.Actor, Reason: operation.Message.Reason,
		Selected: counts.Selected, Created: counts.Created, Duplicates: counts.Duplicates, Expired: counts.Expired, Undeliverable: counts.Undeliverable,
	}
	if ending.Stopped {
		data.Status = "canceled"
	}
	return intake.Notification{
		Type: "replay.finished",
		Text: fmt.Sprintf("Replay %s is %s. Selected: %d, new deliveries: %d, expired: %d.", data.Replay, data.Status, data.Selected, data.Created, data.Expired),
		Data: intake.NotificationData{ReplayData: data},
	}
}
