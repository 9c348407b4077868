package replay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// This file has what a step waits for in other partitions.

// A wait looks again after a delay that doubles between these.
const (
	shortestPoll = 2 * time.Millisecond
	longestPoll  = 250 * time.Millisecond
)

// errCalledOff ends a wait whose operation was stopped or removed meanwhile.
var errCalledOff = errors.New("the operation was called off")

// awaitLastStep returns once the last step has taken effect in other partitions.
func (w *worker) awaitLastStep(ctx context.Context, project ids.ID, progress *record.Progress) error {
	// This keeps the outbox from holding more than one batch of an operation.
	if err := poll(ctx, func() (bool, error) { return w.arrived(progress.Awaited) }); err != nil {
		return err
	}
	followed := progress.Cursor.GetToResolve()
	if len(followed) == 0 {
		return nil
	}
	// A backup must not have a dead letter resolved and lack the delivery that resolved it.
	if err := w.history.AwaitNoHold(ctx, w.replica.Number); err != nil {
		return err
	}
	return w.history.Resolve(ctx, project, followed)
}

// awaitNextStep returns once the next step can be planned. For a step that
// sends, it returns the partitions whose matches that step takes.
func (w *worker) awaitNextStep(ctx context.Context, c *selection, progress *record.Progress) (sources []uint16, err error) {
	here := w.replica.Number
	switch {
	case progress.Steps == 0 && c.selectsDeliveriesIn(here):
		// A delivery that is on its way here can be selected too.
		return nil, w.await(ctx, c, w.incomingArrived(ctx, here))
	case progress.Cursor.GetPhase() == selecting, progress.Counts.GetSelected() == 0 && !progress.Cursor.SendsAll:
		return nil, nil
	case c.to.IsZero():
		sources = []uint16{here}
	default:
		if sources, err = w.awaitSources(ctx, c); len(sources) == 0 {
			return nil, err
		}
	}
	// A delivery that is on its way here is pending, and must be seen as such.
	return sources, w.await(ctx, c, w.incomingArrived(ctx, here))
}

// awaitSources returns the partitions whose matches this one sends to a replay's
// to_endpoint. The endpoint's own partition sends them all, once all have finished
// selecting, and the others keep their matches until it is done. If no partition
// took that on, as when the endpoint is deleted, each deals with its own.
func (w *worker) awaitSources(ctx context.Context, c *selection) (sources []uint16, err error) {
	var all []*record.Progress
	err = w.await(ctx, c, func() (held bool, err error) {
		all, err = w.progress(ctx, c.ID)
		return !slices.ContainsFunc(all, func(p *record.Progress) bool { return p.Cursor.GetPhase() == selecting }), err
	})
	if err != nil {
		return nil, err
	}
	switch sender := slices.IndexFunc(all, func(p *record.Progress) bool { return p.Cursor.SendsAll }); sender {
	case -1:
		return []uint16{w.replica.Number}, nil
	case int(w.replica.Number):
		for number, p := range all {
			if !p.Cursor.IsFinal() && p.Counts.GetSelected() > 0 {
				sources = append(sources, uint16(number))
			}
		}
		return sources, nil
	default:
		return nil, w.awaitSender(ctx, c, uint16(sender))
	}
}

// awaitSender returns once another partition no longer needs this one's matches.
func (w *worker) awaitSender(ctx context.Context, c *selection, sender uint16) error {
	var cursor *record.Cursor
	err := w.await(ctx, c, func() (bool, error) {
		progress, err := w.progress(ctx, c.ID, sender)
		if err != nil {
			return false, err
		}
		cursor = progress[0].Cursor
		return cursor.IsFinal() || !cursor.GetSendsAll(), nil
	})
	switch {
	case err != nil:
		return err
	case !cursor.GetSendsAll():
		return errors.New("the partition of the replay's endpoint has a leader that does not send the matches of others")
	}
	// A backup must not have the matches deleted here and still unsent there.
	return w.history.AwaitNoHold(ctx, w.replica.Number)
}

// progress returns how far some partitions, or by default all, have come with an operation.
func (s *Service) progress(ctx context.Context, operation ids.ID, numbers ...uint16) (progress []*record.Progress, err error) {
	answers, err := s.history.Progress(ctx, []ids.ID{operation}, numbers...)
	if err != nil {
		return nil, err
	}
	for _, answer := range answers {
		progress = append(progress, answer.Items[0])
	}
	return progress, nil
}

// incomingArrived returns a condition that holds once a partition has applied all
// that any outbox held for it at the first look. It goes by the sources'
// confirmations, since after a recovery the inbox's count may be from an earlier epoch.
func (s *Service) incomingArrived(ctx context.Context, number uint16) func() (bool, error) {
	var first []*record.Outbox
	return func() (bool, error) {
		outboxes, err := s.history.Outboxes(ctx, number)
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
	}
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

// await is poll that gives up with errCalledOff.
func (w *worker) await(ctx context.Context, c *selection, holds func() (bool, error)) error {
	return poll(ctx, func() (bool, error) {
		if listed, _ := w.table.Operation(c.ID); listed == nil || listed.Stop {
			return false, errCalledOff
		}
		return holds()
	})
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
