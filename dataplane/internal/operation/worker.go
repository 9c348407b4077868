package operation

import (
	"context"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

const (
	retryDelay      = 250 * time.Millisecond
	warningInterval = time.Minute
	// A wait for other partitions looks again after a delay that doubles between these.
	shortestPoll = 2 * time.Millisecond
	longestPoll  = 250 * time.Millisecond
)

// worker does one partition's share of all operations during one leadership.
type worker struct {
	*Service
	replica partition.Replica
	// turn is held for a step. With one at a time in the log, whose next entry takes
	// all that waits, a new event is delayed by one step at most, and no rest is needed.
	turn sync.Mutex
}

// Lead works for a partition until ctx, which is its leadership, ends.
func (s *Service) Lead(ctx context.Context, replica partition.Replica) {
	w := &worker{Service: s, replica: replica}
	var runs sync.WaitGroup
	defer runs.Wait()
	for started := map[ids.ID]bool{}; ctx.Err() == nil; {
		changed, listed := s.nextChange(), map[ids.ID]bool{}
		for _, id := range s.table.Operations() {
			if listed[id] = true; !started[id] {
				runs.Go(func() { w.run(ctx, id) })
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

func (w *worker) run(ctx context.Context, id ids.ID) {
	var warned time.Time
	for ctx.Err() == nil {
		over, err := w.advance(ctx, id)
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
func (w *worker) advance(ctx context.Context, id ids.ID) (over bool, err error) {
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
		err = w.step(ctx, operation, index, progress)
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

func (w *worker) step(ctx context.Context, operation *routing.Operation, index uint64, progress *record.Progress) error {
	if operation.Cancels && progress.Steps == 0 {
		if err := w.awaitIncoming(ctx); err != nil {
			return err
		}
	}
	// So the outbox never holds more than one batch of an operation.
	if err := poll(ctx, func() (bool, error) { return w.arrived(progress.Awaited) }); err != nil {
		return err
	}
	w.turn.Lock()
	defer w.turn.Unlock()
	step := &record.Step{Operation: operation.ID[:], Number: progress.Steps + 1, CatalogIndex: index, Counts: new(record.Counts)}
	if err := w.plan(ctx, step, operation, progress.Cursor); err != nil {
		return err
	}
	return w.replica.Commit(ctx, &record.Command{Kind: &record.Command_Step{Step: step}})
}

// awaitIncoming returns once this partition has applied all that any outbox
// holds for it now. It goes by the sources' confirmations, since after a recovery
// the inbox's count may be from an earlier epoch.
func (w *worker) awaitIncoming(ctx context.Context) error {
	var first []*record.Outbox
	return poll(ctx, func() (bool, error) {
		outboxes, err := w.history.Outboxes(ctx, w.replica.Number)
		if err != nil {
			return false, err
		}
		if first == nil {
			first = outboxes
		}
		for source := range min(len(first), len(outboxes)) {
			if outboxes[source].Confirmed < first[source].Written {
				return false, nil
			}
		}
		return true, nil
	})
}

func (w *worker) arrived(handoffs []*record.Awaited) (all bool, err error) {
	all = true
	err = w.replica.Read(func(store partition.Reader) error {
		for _, awaited := range handoffs {
			var outbox record.Outbox
			if _, err := store.Message(keys.Outbox(nil, uint16(awaited.Target)), &outbox); err != nil {
				return err
			}
			all = all && outbox.Confirmed >= awaited.Number
		}
		return nil
	})
	return all, err
}

func poll(ctx context.Context, holds func() (bool, error)) error {
	for delay := shortestPoll; ; delay = min(2*delay, longestPoll) {
		if held, err := holds(); held || err != nil {
			return err
		}
		if !clock.Sleep(ctx, delay) {
			return ctx.Err()
		}
	}
}
