package wire

import (
	"context"
	"sync"
	"testing"
	"time"
)

func TestSlowCallsEachGetAConnectionAndSpareOnesAreClosed(t *testing.T) {
	const calls = 5 * dialsAtOnce
	a, b := pair(t)
	var arrived, callers sync.WaitGroup
	arrived.Add(calls)
	b.Handle("meet", func(context.Context, Peer, []byte) ([]byte, error) {
		arrived.Done()
		arrived.Wait()
		return nil, nil
	})
	to := destination{"b", Service{Name: "meet", Shared: true}}
	for range calls {
		callers.Go(func() {
			if _, err := a.Exchange(t.Context(), to.node, to.service); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	a.trim(time.Now().Add(time.Hour))
	kept := 0
	for c := a.takeIdle(a.poolOf(to)); c != nil; c = a.takeIdle(a.poolOf(to)) {
		c.Close()
		kept++
	}
	if kept != keptConnections {
		t.Errorf("%d connections were kept, want %d", kept, keptConnections)
	}
}
