// Package transform runs users' JavaScript on events, on QuickJS.
//
// It uses worker processes, because only a process can always be stopped: QuickJS checks its
// timeout between instructions, and one instruction, such as a search in a long string, can take
// hours. A crash of the engine then fails one delivery and not the node. The time limit counts
// processor time, so that a busy machine fails no transform. Each run has a new VM.
//
// Compiling can cost as much as running, so the workers also check the
// transforms and filters that users want to save.
package transform

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

const (
	timeLimit   = 250 * time.Millisecond
	memoryLimit = 64 << 20

	maxBodyBytes    = 32 << 20
	maxHeadBytes    = 64 << 10
	maxFailureBytes = 1 << 10

	// slowRun is the processor time from which a run counts as slow.
	slowRun = timeLimit / 5
	// quickRunsToRecover is how many quick runs in a row cancel a slow one.
	quickRunsToRecover = 20
)

// Failure is an error that a transform caused, so a retry would fail too.
type Failure string

func (f Failure) Error() string { return string(f) }

// Score says how quick one transform's recent runs were. The zero value is for one that has not
// run.
type Score struct {
	value atomic.Int32 // Above 0 is quick, and below 0 is slow.
}

// Slow returns the score of a transform that should wait for all others.
func Slow() *Score {
	s := new(Score)
	s.value.Store(-quickRunsToRecover)
	return s
}

func (s *Score) note(spent time.Duration) {
	if spent >= slowRun {
		s.value.Store(-quickRunsToRecover)
	} else if s.value.Load() <= 0 {
		s.value.Add(1)
	}
}

// Pool shares out the workers' time among owners. Half of the workers are kept for transforms that
// have proved quick, so transforms that spin mostly delay each other.
type Pool struct {
	all             []*process
	free            chan *process
	turns, unproven *fair.Workers
}

// NewPool returns a pool of at least two workers. It starts none of them yet.
func NewPool(workers int) *Pool {
	workers = max(workers, 2)
	p := &Pool{free: make(chan *process, workers), turns: fair.NewWorkers(workers), unproven: fair.NewWorkers(workers / 2)}
	for range workers {
		worker := new(process)
		p.all = append(p.all, worker)
		p.free <- worker
	}
	return p
}

// Close waits for the runs under way, and ends the workers.
func (p *Pool) Close() {
	for _, worker := range p.all {
		worker.close()
	}
}

// Run waits for a worker and runs a transform. The output is nil if the transform skips the event.
// An error other than a Failure is temporary.
func (p *Pool) Run(ctx context.Context, owner sched.Owner, source string, score *Score, event view.Event) (*Output, error) {
	a, err := p.answer(ctx, owner, &job{Source: source, Event: event}, score)
	switch {
	case err != nil:
		return nil, err
	case a.Failed:
		return nil, Failure(a.Message)
	}
	return a.applyTo(event.Request)
}

// Status describes the workers to an operator.
func (p *Pool) Status() sched.Status {
	status, unproven := p.turns.Status(), p.unproven.Status()
	unproven.Capacity, unproven.Used = 0, 0 // Those are among the others.
	status.Add(unproven)
	return status
}

func (p *Pool) answer(ctx context.Context, owner sched.Owner, j *job, score *Score) (answer, error) {
	if value := score.value.Load(); value <= 0 {
		if owner.Class = sched.Unproven; value < 0 {
			owner.Class = sched.TimedOut
		}
		admission, err := p.unproven.Begin(ctx, owner)
		if err != nil {
			return answer{}, err
		}
		defer admission.End()
	}
	work, err := p.turns.Begin(ctx, owner)
	if err != nil {
		return answer{}, err
	}
	defer work.End()
	a, err := p.ask(ctx, j)
	if err == nil {
		score.note(a.Spent)
	}
	return a, err
}

// ask gives a job to the next free worker.
func (p *Pool) ask(ctx context.Context, j *job) (answer, error) {
	select {
	case worker := <-p.free:
		defer func() { p.free <- worker }()
		return worker.run(ctx, j)
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}
