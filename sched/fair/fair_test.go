package fair

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

var loud, quiet = sched.Owner{Project: [16]byte{1}}, sched.Owner{Project: [16]byte{2}}

func TestAnOwnerWithinItsShareDoesNotWaitBehindAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSemaphore(1000)
		ctx, cancel := context.WithCancel(t.Context())
		var waiters sync.WaitGroup
		for range 1100 {
			waiters.Go(func() {
				if _, err := s.Acquire(ctx, loud, 1); err != nil && !errors.Is(err, context.Canceled) {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		permit, err := s.Acquire(t.Context(), quiet, 50)
		if err != nil {
			t.Fatal(err)
		}
		permit.Release()
		permit.Release()
		before := s.Status()
		cancel()
		waiters.Wait()
		if after := s.Status(); before.Loudest != loud || before.Used < 900 || after.Waiting != 0 || after.Used != before.Used || int(after.Refused) != before.Waiting {
			t.Errorf("the status was %+v, and is %+v", before, after)
		}
	})
}

func TestOwnersGetEqualTimeWhateverTheirNumberOfGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers, spent := NewWorkers(1), map[sched.Owner]time.Duration{}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		var running sync.WaitGroup
		run := func(owner sched.Owner, step time.Duration) {
			work, err := workers.Begin(ctx, owner)
			defer work.End()
			for ; err == nil && ctx.Err() == nil; err = work.Yield(ctx) {
				time.Sleep(step)
				spent[owner] += step
			}
		}
		for range 50 {
			running.Go(func() { run(loud, 30*time.Millisecond) })
		}
		running.Go(func() { run(quiet, time.Millisecond) })
		running.Wait()
		if (spent[loud]-spent[quiet]).Abs() > 100*time.Millisecond || workers.Status().Used != 0 {
			t.Errorf("one owner had %v and the other %v, and %d workers are still taken", spent[loud], spent[quiet], workers.Status().Used)
		}
	})
}

func TestBackgroundWorkersRestOnlyWhileTheProcessorsAreBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := false
		workers := &Workers{NewSemaphore(1), func() bool { return busy }}
		for _, want := range []time.Duration{0, 10 * restFactor * timeSlice} {
			began := time.Now()
			for range 10 {
				workers.Pace(t.Context(), loud, timeSlice)
			}
			work, err := workers.Begin(t.Context(), quiet)
			if waited := time.Since(began); err != nil || waited != want {
				t.Errorf("with busy processors %t, ten turns took %v: %v", busy, waited, err)
			}
			work.End()
			busy = true
		}
	})
}
