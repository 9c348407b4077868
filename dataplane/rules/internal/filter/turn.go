package filter

import (
	"context"

	"cel.dev/cel-go/interpreter"

	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

// Workers bound the time and memory that filters use at once, and share them among owners. There are
// three kinds, since work cannot be interrupted, and short work must not wait for long work to end.
type Workers struct {
	parsing *fair.Workers // For a quick subject that is large.
	light   *fair.Workers // For a filter on a whole subject, until it turns out to be heavy.
	heavy   *fair.Workers
}

// NewWorkers returns that many workers of each kind.
func NewWorkers(count int) *Workers {
	return &Workers{fair.NewWorkers(count), fair.NewBackgroundWorkers(count), fair.NewBackgroundWorkers(count)}
}

// Status describes the workers to an operator.
func (w *Workers) Status() (status sched.Status) {
	for _, kind := range []*fair.Workers{w.parsing, w.light, w.heavy} {
		status.Add(kind.Status())
	}
	return status
}

// turn is a subject's use of the workers.
type turn struct {
	ctx                 context.Context
	owner               sched.Owner
	light, heavy        *fair.Workers
	work                fair.Work
	isHeavy, needsHeavy bool
}

// beginLight gives up the last filter's worker, unless that is a heavy one, which stands for the
// memory that the subject still has.
func (t *turn) beginLight() {
	if !t.isHeavy {
		t.end()
		t.work, _ = t.light.Begin(t.ctx, t.owner) // The filter's caller checks the context afterwards.
	}
}

// requireHeavy ends an evaluation that has no heavy worker. Thousands may wait for one, so they must not
// keep what they have built meanwhile. The filter is run again after awaitHeavy.
func (t *turn) requireHeavy() {
	if !t.isHeavy {
		t.needsHeavy = true
		panic(interpreter.EvalCancelledError{Cause: interpreter.ContextCancelled, Message: "it needs a worker for heavy filters"})
	}
}

func (t *turn) awaitHeavy() (err error) {
	t.end()
	t.work, err = t.heavy.Begin(t.ctx, t.owner)
	t.isHeavy, t.needsHeavy = err == nil, false
	return err
}

func (t *turn) end() {
	t.work.End()
	t.isHeavy = false
}
