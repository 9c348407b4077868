package transform

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
	"github.com/hookwheel/hookwheel/sched"
)

const (
	passes = "function transform(event) { return event }"
	spins  = "function transform(event) { for (;;); }"
)

func TestSlowTransformsLeaveRoomForOthers(t *testing.T) {
	const spinners = 100
	pool := NewPool(2)
	defer pool.Close()
	ctx, cancel := context.WithCancel(t.Context())
	var (
		spinning sync.WaitGroup
		ended    atomic.Int32
	)
	defer spinning.Wait()
	defer cancel()

	if trial, err := pool.answer(ctx, sched.Owner{}, &job{Source: passes}, new(Score)); err != nil {
		t.Fatal(err)
	} else if trial.Spent > slowRun/2 {
		t.Skipf("the quickest transform takes %v here, as under the race detector, so none counts as quick", trial.Spent)
	}
	slow := new(Score)
	if _, err := pool.Run(ctx, sched.Owner{}, spins, slow, view.Event{}); !errors.As(err, new(Failure)) {
		t.Fatalf("the spinner ended with %v", err)
	}
	for range spinners {
		spinning.Go(func() {
			_, _ = pool.Run(ctx, sched.Owner{}, spins, slow, view.Event{})
			ended.Add(1)
		})
	}
	// Taking plain turns, the second run would already come after every spinner.
	quick := new(Score)
	for range 20 {
		if _, err := pool.Run(ctx, sched.Owner{}, passes, quick, view.Event{}); err != nil {
			t.Fatal(err)
		}
	}
	if ended.Load() > spinners/2 {
		t.Errorf("%d spinners went first", ended.Load())
	}
}

func TestKilledWorkerIsNotTheTransformsFault(t *testing.T) {
	var worker process
	defer worker.close()
	run := func() error {
		a, err := worker.run(t.Context(), &job{Source: passes})
		if a.Failed {
			t.Fatal(a.Message)
		}
		return err
	}
	if err := run(); err != nil {
		t.Fatal(err)
	}
	if err := worker.command.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if run() == nil {
		t.Error("a killed worker answered")
	}
	if err := run(); err != nil {
		t.Errorf("it was not replaced: %v", err)
	}
}
