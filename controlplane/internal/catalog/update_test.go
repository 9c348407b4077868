package catalog

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/routing"
)

func TestRacingNodesLoseNoUpdate(t *testing.T) {
	f := newFixture(t)
	var group sync.WaitGroup
	for _, node := range []*fixture{f, f.peer(), f.peer()} {
		for range 4 {
			group.Go(func() {
				for range 5 {
					err := node.Update(t.Context(), func(tx *Tx) error {
						tx.Put("cluster/tally", []byte(string(tx.Get("cluster/tally"))+"|"))
						return nil
					})
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	group.Wait()
	if got := len(f.value("cluster/tally")); got != 60 {
		t.Errorf("60 increments gave %d", got)
	}
}

// pause keeps the fixture's next transaction open, just after change has run for
// the first time, until release is called. That returns the call's result.
func (f *fixture) pause(change func(*Scope) error) (release func() error) {
	ran, resume, result := make(chan struct{}), make(chan struct{}), make(chan error)
	pause := sync.OnceFunc(func() {
		close(ran)
		<-resume
	})
	go func() {
		result <- f.try(func(s *Scope) error {
			defer pause()
			return change(s)
		})
	}()
	<-ran
	return func() error {
		close(resume)
		return <-result
	}
}

func (f *fixture) awaitQueued(n int) {
	for queued := 0; queued < n; runtime.Gosched() {
		f.queue.mu.Lock()
		queued = f.queue.calls.Waiting()
		f.queue.mu.Unlock()
	}
}

func TestWaitingCallsShareACommitButNotAFailure(t *testing.T) {
	f := newFixture(t)
	var commits atomic.Int32
	f.Watch(func(uint64) { commits.Add(1) })
	release := f.pause(addChannel("first"))

	const calls = 90
	results := make([]error, calls)
	var group sync.WaitGroup
	for i := range calls {
		group.Go(func() {
			results[i] = f.try(func(s *Scope) error {
				err := addChannel(fmt.Sprint("c", i))(s)
				switch i % 3 {
				case 1:
					return errors.New("changed my mind")
				case 2:
					panic("a bug")
				}
				return err
			})
		})
	}
	f.awaitQueued(calls)
	must(t, release())
	group.Wait()

	for i, err := range results {
		exists := f.routedChannel(fmt.Sprint("c", i)) != nil
		if want := i%3 == 0; exists != want || (err == nil) != want {
			t.Errorf("call %d: exists=%v, error=%v", i, exists, err)
		}
	}
	if got := commits.Load(); got > 2 {
		t.Errorf("%d commits, want at most 2", got)
	}
}

func TestAbandonedCallDoesNotRun(t *testing.T) {
	f := newFixture(t)
	release := f.pause(addChannel("first"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := f.Update(ctx, func(tx *Tx) error {
		tx.Put("cluster/late", nil)
		return nil
	})
	wantRefusal(t, err, context.Canceled)
	must(t, release())
	f.change(addChannel("last"))
	if f.value("cluster/late") != nil {
		t.Error("the abandoned call was committed")
	}
}

func TestUpdateWithNothingToWriteChecksItsReadsWithoutTheLog(t *testing.T) {
	f := newFixture(t)
	var saw []byte
	release := f.pause(func(s *Scope) error {
		saw = s.tx.Get("cluster/k")
		return nil
	})
	must(t, f.peer().Update(t.Context(), func(tx *Tx) error {
		tx.Put("cluster/k", []byte("new"))
		return nil
	}))
	index := f.Index()
	must(t, release())
	if string(saw) != "new" || f.Index() != index {
		t.Errorf("saw %q at index %d, want new at %d", saw, f.Index(), index)
	}
}

func TestUpdateWaitsForThePublisher(t *testing.T) {
	f := newFixture(t)
	var published uint64
	f.SetPublisher(func(_ context.Context, index uint64) error {
		published = index
		return nil
	})
	f.change(addChannel("a"))
	if published != f.Index() || published != f.table.Index() {
		t.Errorf("published %d; the catalog is at %d and the table at %d", published, f.Index(), f.table.Index())
	}

	f.SetPublisher(func(context.Context, uint64) error { return errors.New("a node is slow") })
	if err := f.try(addChannel("b")); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "is saved") {
		t.Errorf("got %v, want to hear that the change is saved but unconfirmed", err)
	}
}

func TestStoppedCatalogIsUnavailable(t *testing.T) {
	f := newFixture(t)
	f.stop()
	wantRefusal(t, f.try(addChannel("a")), ErrUnavailable)
}

func TestRestartRebuildsTheTable(t *testing.T) {
	dir := t.TempDir()
	f := openFixture(t, dir)
	f.change(addChannel("orders"))
	f.change(addEndpoint("kept", "orders"))
	f.change(addEndpoint("deleted", "orders"))
	f.change(func(s *Scope) error { return s.DeleteEndpoint("deleted", "") })
	index, kept := f.Index(), f.routedEndpoint("kept").ID
	f.stop()

	f = openFixture(t, dir)
	subscribers := f.table.Subscribers(f.routedChannel("orders").ID)
	if len(subscribers) != 1 || subscribers[0].ID != kept {
		t.Errorf("subscribers = %v, want only the one that was kept", subscribers)
	}
	if f.table.Index() != index || f.table.Partitions() != testPartitions {
		t.Errorf("index %d with %d partitions, want %d with %d", f.table.Index(), f.table.Partitions(), index, testPartitions)
	}
	must(t, f.Initialize(t.Context(), 9, "another-admin-token-that-is-ignored"))
	if _, err := f.table.Authenticate(adminToken, f.clock.Now()); err != nil || f.table.Partitions() != testPartitions {
		t.Errorf("a second Initialize changed something: %v, %d partitions", err, f.table.Partitions())
	}
}

func addCustomers(n int) func(*Scope) error {
	return func(s *Scope) error {
		for i := range n {
			name := fmt.Sprint("customer-", i)
			if err := errors.Join(addChannel(name)(s), addEndpoint(name, name)(s)); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestOneTransactionCarriesManyObjects(t *testing.T) {
	f := newFixture(t)
	var changes atomic.Int32
	f.table.Watch(func(change routing.Change) {
		if len(change.Endpoints) > 0 {
			changes.Add(1)
		}
	})
	const customers = 1500 // more than one part holds
	before := f.Index()
	f.change(addCustomers(customers))
	if f.Index() < before+2 || changes.Load() != 1 {
		t.Errorf("%d log entries and %d changes to the table, want several and 1", f.Index()-before, changes.Load())
	}
	for i := range customers {
		if channel := f.routedChannel(fmt.Sprint("customer-", i)); channel == nil || len(f.table.Subscribers(channel.ID)) != 1 {
			t.Fatalf("customer %d is not routed", i)
		}
	}
}

func BenchmarkOneTransactionOf50000Customers(b *testing.B) {
	for b.Loop() {
		f := newFixture(b)
		f.change(addCustomers(50_000))
		f.stop()
	}
}

func BenchmarkConcurrentCreates(b *testing.B) {
	f := newFixture(b)
	f.change(addChannel("orders"))
	var serial atomic.Int64
	b.SetParallelism(64)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := f.try(addEndpoint(fmt.Sprint("e", serial.Add(1)), "orders")); err != nil {
				b.Error(err)
			}
		}
	})
}
