package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

var loud, quiet = Charge{Owner: sched.Owner{Project: [16]byte{1}}}, Charge{Owner: sched.Owner{Project: [16]byte{2}}}

const slowSend = 100 * time.Millisecond

// flood has callers of one owner join a queue that sends a few dozen commands at most in each slowSend. It then runs
// meanwhile, and returns what each caller was told.
func flood(t *testing.T, callers, size int, meanwhile func(*Queue)) (errs []error) {
	t.Helper()
	q := NewQueue(new(Node))
	q.mostWork = 12
	errs = make([]error, callers)
	var waiting, running sync.WaitGroup
	for i := range callers {
		waiting.Go(func() { _, errs[i] = q.Do(t.Context(), make([]byte, size), loud) })
		synctest.Wait()
	}
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() {
		q.Run(ctx, func(_ context.Context, commands [][]byte, _ []Charge) ([][]byte, error) {
			time.Sleep(slowSend)
			return slices.Clone(commands), nil
		})
	})
	meanwhile(q)
	waiting.Wait()
	q.mu.Lock()
	if q.awaited.Used() != 0 || q.queuedBytes != 0 || q.queuedWork != 0 {
		t.Errorf("an empty queue counts %d pending bytes, %d queued bytes and %d work", q.awaited.Used(), q.queuedBytes, q.queuedWork)
	}
	q.mu.Unlock()
	cancel()
	running.Wait()
	return errs
}

func try(t *testing.T, q *Queue, size int, charge Charge) (time.Duration, error) {
	began := time.Now()
	_, err := q.Do(t.Context(), make([]byte, size), charge)
	return time.Since(began), err
}

func TestAFloodIsRefusedAndShedWhileAnotherOwnerGoesInTheNextBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := flood(t, 2000, 0, func(q *Queue) {
			for began := time.Now(); time.Since(began) < refuseAfter+slowSend; {
				if took, err := try(t, q, 0, quiet); err != nil || took > 2*slowSend+2*longestProcessorWait {
					t.Errorf("the quiet owner waited %v: %v", took, err)
				}
			}
			if took, err := try(t, q, 0, loud); took != 0 || !errors.Is(err, ErrFull) {
				t.Errorf("the loud owner got %v after %v", err, took)
			}
			if status := q.Status(); status.Loudest != loud.Owner || status.Waiting < 700 {
				t.Errorf("the status is %+v", status)
			}
		})
		// Those who are sent in time go in order, and most of the rest are shed.
		first := slices.IndexFunc(errs, func(err error) bool { return err != nil })
		shed := len(slices.DeleteFunc(errs, func(err error) bool { return !errors.Is(err, ErrFull) }))
		if first < 40 || shed < 500 {
			t.Errorf("%d callers were shed, and the first is number %d", shed, first)
		}
	})
}

func TestAnOwnerWithTooManyBytesLeavesRoomForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := flood(t, 50, MaxBytes, func(q *Queue) {
			if _, err := try(t, q, MaxBytes/2, quiet); err != nil {
				t.Error(err)
			}
		})
		if errs[0] != nil || !errors.Is(errs[49], ErrFull) {
			t.Errorf("the first caller got %v, and the last %v", errs[0], errs[49])
		}
	})
}

func TestAForwardedBatchDoesNotWaitBehindItsOwnersLocalLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flood(t, 200, 0, func(q *Queue) {
			began, commands := time.Now(), [][]byte{{1}, {2}, {3}}
			results, err := q.DoForwarded(t.Context(), commands, []Charge{loud, loud, quiet})
			if took := time.Since(began); err != nil || took > 3*slowSend || !slices.EqualFunc(results, commands, slices.Equal) {
				t.Errorf("it got %v and %v after %v", results, err, took)
			}
		})
	})
}

func TestALongLinesBatchesAreSmallOnlyBesideAnotherOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue(new(Node))
		enqueue := func(charge Charge, count int) {
			for range count {
				if err := q.enqueue(&awaited{charge: charge}); err != nil {
					t.Fatal(err)
				}
			}
		}
		wantBatch := func(lastSendTook time.Duration, want int) {
			t.Helper()
			if got := len(q.cut(nil, q.pace(lastSendTook))); got != want {
				t.Errorf("the batch has %d commands, want %d", got, want)
			}
		}
		enqueue(loud, 20*q.mostWork)
		enqueue(Charge{}, 1)
		wantBatch(0, q.mostWork)
		wantBatch(time.Second, slowSendFactor*q.mostWork)
		enqueue(quiet, 3)
		wantBatch(0, q.mostWork/ownerDivisor+3)
		time.Sleep(quietFor)
		wantBatch(0, q.mostWork)
	})
}
