package replay

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/history"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

const (
	retryDelay      = 250 * time.Millisecond
	warningInterval = time.Minute
)

// worker does one partition's share of all operations during one leadership.
type worker struct {
	*Service
	replica partition.Replica
	// turn is held for a step. With one at a time in the log, whose next entry takes
	// all that waits, a new event is delayed by one step at most, and no rest is needed.
	// It also lets each step see the deliveries that every other replay has made here.
	turn sync.Mutex
}

// arrival is when the table got an operation.
type arrival struct{ monotonic, byClock time.Time }

// Lead works for a partition until ctx, which is its leadership, ends.
func (s *Service) Lead(ctx context.Context, replica partition.Replica) {
	w := &worker{Service: s, replica: replica}
	var runs sync.WaitGroup
	defer runs.Wait()
	var started map[ids.ID]bool
	for ctx.Err() == nil {
		var arrived arrival // Unknown for operations from before this leadership.
		if started != nil {
			arrived = arrival{monotonic: time.Now(), byClock: s.intake.Clock.Now()}
		}
		changed, listed := s.nextChange(), map[ids.ID]bool{}
		for _, id := range s.table.Operations() {
			if listed[id] = true; !started[id] {
				runs.Go(func() { w.run(ctx, id, arrived) })
			}
		}
		started = listed
		if err := w.forget(ctx); err != nil && ctx.Err() == nil {
			s.logger.Error("cannot remove the progress of finished operations", "partition", replica.Number, "error", err)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// forget removes the progress of operations that have left the table.
func (w *worker) forget(ctx context.Context) error {
	command, list := new(record.Forget), keys.Operations(nil)
	err := w.replica.Read(func(store partition.Reader) error {
		return store.Scan(list, keys.End(list), func(key, value []byte) (bool, error) {
			var progress record.Progress
			err := progress.UnmarshalVT(value)
			if operation, index := w.table.Operation(keys.LastID(key)); operation == nil && index >= progress.CatalogIndex {
				command.Operations, command.CatalogIndex = append(command.Operations, keys.LastID(key).Bytes()), index
			}
			return true, err
		})
	})
	if err != nil || len(command.Operations) == 0 {
		return err
	}
	return w.replica.Commit(ctx, &record.Command{Kind: &record.Command_Forget{Forget: command}})
}

// run works on an operation until it is over. Arrived is zero if it is unknown.
func (w *worker) run(ctx context.Context, id ids.ID, arrived arrival) {
	var warned time.Time
	for ctx.Err() == nil {
		over, err := w.advance(ctx, id, arrived)
		if over {
			return
		}
		if err != nil && ctx.Err() == nil {
			if time.Since(warned) > warningInterval {
				warned = time.Now()
				w.logger.Warn("a replay or cancel cannot go on; trying again", "partition", w.replica.Number, "id", ids.Replay.Format(id), "error", err)
			}
			clock.Sleep(ctx, retryDelay)
		}
	}
}

// advance does the next thing that an operation needs, going by stored state alone.
func (w *worker) advance(ctx context.Context, id ids.ID, arrived arrival) (over bool, err error) {
	changed := w.nextChange()
	operation, index := w.table.Operation(id)
	if operation == nil {
		return true, nil
	}
	var progress *record.Progress
	var forgotten uint64
	err = w.replica.Read(func(store partition.Reader) (err error) {
		if progress, err = store.Progress(id); err == nil {
			forgotten, err = store.Forgotten()
		}
		return err
	})
	switch start := operation.Message.ScheduleTime; {
	case err != nil:
		return false, err
	case progress.Cursor.IsFinal():
		err = w.finish(ctx, operation, progress)
		return err == nil, err
	case progress.Steps == 0 && index < forgotten:
		w.wait(ctx, changed, time.Time{})
	case progress.Steps == 0 && !operation.Stop && start != nil && w.intake.Clock.Now().Before(start.AsTime()):
		w.wait(ctx, changed, start.AsTime())
	default:
		err = w.step(ctx, operation, index, progress, arrived)
	}
	return false, err
}

// wait returns once the table has changed or, unless it is zero, a time has come.
func (w *worker) wait(ctx context.Context, changed <-chan struct{}, until time.Time) {
	rung := make(chan struct{})
	if !until.IsZero() {
		defer w.intake.Clock.Alarm(until, func() { close(rung) })()
	}
	select {
	case <-changed:
	case <-rung:
	case <-ctx.Done():
	}
}

func (w *worker) step(ctx context.Context, operation *routing.Operation, index uint64, progress *record.Progress, arrived arrival) error {
	err := w.awaitLastStep(ctx, operation.Project, progress)
	if operation.Stop && errors.Is(err, history.ErrNotUpgraded) {
		err = nil // A cancel does not wait for the upgrade, and leaves the last step's dead letters unresolved.
	}
	if err != nil {
		return err
	}
	step := &record.Step{
		Operation: operation.ID[:], Number: progress.Steps + 1, CatalogIndex: index, Counts: new(record.Counts), Cursor: progress.Cursor.Next(),
	}
	command := &record.Command{Kind: &record.Command_Step{Step: step}}
	if operation.Stop {
		step.Cursor.Phase = record.Phase_PHASE_STOPPED
		return w.replica.Commit(ctx, command)
	}
	c, err := w.compile(operation)
	if err != nil {
		return err
	}
	c.arrived = arrived.byClock
	sources, err := w.awaitNextStep(ctx, c, progress)
	if errors.Is(err, errCalledOff) {
		return nil
	} else if err != nil {
		return err
	}

	w.turn.Lock()
	defer w.turn.Unlock()
	if step.Cursor.Phase == selecting {
		c.prompt = time.Since(arrived.monotonic) < clockSkew
		err = w.planSelecting(ctx, step, c, progress.Cursor)
	} else {
		err = w.planSending(ctx, step, c, sources)
	}
	if err != nil {
		return err
	}
	return w.replica.Commit(ctx, command)
}
