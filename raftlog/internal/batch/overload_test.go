package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// lineUp has callers join a queue that sends ten commands a second, one after the other, and returns what each was told.
func lineUp(t *testing.T, commandsOfCallers []int) (errs []error, sent int) {
	t.Helper()
	q := NewQueue()
	q.mostCallers = 10
	errs = make([]error, len(commandsOfCallers))
	var callers, running sync.WaitGroup
	for i, count := range commandsOfCallers {
		callers.Go(func() { errs[i] = q.Do(t.Context(), make([][]byte, count), make([][]byte, count)) })
		synctest.Wait()
	}
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() {
		q.Run(ctx, func(_ context.Context, commands [][]byte) ([][]byte, error) {
			time.Sleep(time.Second)
			sent += len(commands)
			return slices.Clone(commands), nil
		})
	})
	callers.Wait()
	q.mu.Lock()
	if q.pendingBytes != 0 || q.queuedBytes != 0 {
		t.Errorf("an empty queue counts %d pending and %d queued bytes", q.pendingBytes, q.queuedBytes)
	}
	q.mu.Unlock()
	cancel()
	running.Wait()
	return errs, sent
}

func TestALongLineShedsThoseWhoHaveWaitedTooLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, sent := lineUp(t, slices.Repeat([]int{1}, 100))
		// Three batches leave in time. Of the rest, only what fits the next batch stays.
		for i, err := range errs {
			if refused := i >= 30 && i < 90; refused && !errors.Is(err, ErrFull) || !refused && err != nil {
				t.Errorf("caller %d: %v", i, err)
			}
		}
		if sent != 40 {
			t.Errorf("%d commands were sent, want 40", sent)
		}
	})
}

func TestACallerIsShedWholeOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, sent := lineUp(t, []int{10, 50, 25})
		if errs[0] != nil || errs[1] != nil || !errors.Is(errs[2], ErrFull) || sent != 60 {
			t.Errorf("%d commands were sent, and the callers got %v", sent, errs)
		}
	})
}
