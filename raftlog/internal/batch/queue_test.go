package batch

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// These tests run on synctest's clock, so their times are exact.

const sendTime = time.Millisecond

// recorder takes sendTime for each batch, and echoes its commands.
type recorder struct {
	mu    sync.Mutex
	sizes []int
	err   error
}

func (r *recorder) send(_ context.Context, commands [][]byte, _ []Charge) ([][]byte, error) {
	time.Sleep(sendTime)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sizes = append(r.sizes, len(commands))
	return append([][]byte(nil), commands...), r.err
}

func run(t *testing.T, test func(t *testing.T, q *Queue, r *recorder)) {
	synctest.Test(t, func(t *testing.T) {
		q, r := NewQueue(new(Node)), new(recorder)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { q.Run(ctx, r.send) })
		test(t, q, r)
		cancel()
		running.Wait()
	})
}

func do(t *testing.T, q *Queue, size int) (time.Duration, error) {
	began := time.Now()
	_, err := q.Do(t.Context(), make([]byte, size), Charge{})
	return time.Since(began), err
}

// crowd has callers return one by one, as they do when processors are scarce.
func crowd(t *testing.T, q *Queue, callers, rounds int) {
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for range rounds {
				time.Sleep(time.Duration(caller) * 30 * time.Microsecond)
				if _, err := do(t, q, 10); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

func TestLoneCallerNeverLingers(t *testing.T) {
	run(t, func(t *testing.T, q *Queue, _ *recorder) {
		crowd(t, q, maxCrowd, 3)
		time.Sleep(maxLinger)
		for i := range 20 {
			q.Submit(nil, nil)
			if took, err := do(t, q, 10); err != nil || took != sendTime {
				t.Fatalf("command %d took %v: %v", i, took, err)
			}
		}
	})
}

func TestCrowdTravelsTogether(t *testing.T) {
	run(t, func(t *testing.T, q *Queue, r *recorder) {
		const callers, rounds = maxCrowd, 20
		crowd(t, q, callers, rounds)
		if len(r.sizes) > rounds+4 {
			t.Errorf("%d rounds went in batches of %v", rounds, r.sizes)
		}
	})
}

func TestSubmitsMoveNoDeadline(t *testing.T) {
	run(t, func(t *testing.T, q *Queue, _ *recorder) {
		began, took := time.Now(), make(chan time.Duration, 1)
		q.Submit(nil, func([]byte, error) { took <- time.Since(began) })
		for range 20 {
			time.Sleep(submitLinger / 4)
			q.Submit(nil, nil)
		}
		if got := <-took; got != submitLinger+sendTime {
			t.Errorf("the first took %v", got)
		}
	})
}

func TestBatchesAreCappedInBytes(t *testing.T) {
	run(t, func(t *testing.T, q *Queue, r *recorder) {
		third, huge := make([]byte, MaxBytes/3), make([]byte, 2*MaxBytes)
		results, err := q.DoForwarded(t.Context(), [][]byte{third, third, third, huge, third}, make([]Charge, 5))
		if err != nil {
			t.Fatal(err)
		}
		if len(r.sizes) != 4 || r.sizes[0] != 2 || len(results[3]) != len(huge) {
			t.Errorf("batches of %v", r.sizes)
		}
	})
}

func TestNothingOvertakesAFailure(t *testing.T) {
	run(t, func(t *testing.T, q *Queue, r *recorder) {
		broken := errors.New("broken")
		r.err = broken
		outcomes := make(chan error, 2)
		for range 2 {
			q.Submit(make([]byte, MaxBytes), func(_ []byte, err error) { outcomes <- err })
		}
		if first, second := <-outcomes, <-outcomes; !errors.Is(first, broken) || !errors.Is(second, ErrNotSent) {
			t.Errorf("outcomes: %v, %v", first, second)
		}
		r.err = nil
		if _, err := do(t, q, MaxPendingBytes-commandOverhead); err != nil {
			t.Errorf("afterwards, with all the room: %v", err)
		}
	})
}

func TestSubmittedCommandsGoFirst(t *testing.T) {
	run(t, func(t *testing.T, q *Queue, _ *recorder) {
		var callers sync.WaitGroup
		for range 35 {
			callers.Go(func() { _, _ = do(t, q, MaxBytes) })
		}
		time.Sleep(sendTime / 2)
		began, took := time.Now(), make(chan time.Duration, 1)
		q.Submit(nil, func([]byte, error) { took <- time.Since(began) })
		if got := <-took; got > 2*sendTime+longestProcessorWait {
			t.Errorf("it waited %v behind 35 batches", got)
		}
		callers.Wait()
	})
}

func TestLargeCommandsLeaveBesideAStreamOfSubmitted(t *testing.T) {
	run(t, func(t *testing.T, q *Queue, _ *recorder) {
		var again func([]byte, error)
		again = func([]byte, error) { q.Submit(nil, again) }
		again(nil, nil)
		ctx, cancel := context.WithTimeout(t.Context(), 2*sendTime)
		defer cancel()
		if _, err := q.Do(ctx, make([]byte, MaxBytes), Charge{}); err != nil {
			t.Error(err)
		}
	})
}
