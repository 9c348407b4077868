package catalog

import (
	"errors"
	"testing"

	"github.com/hookwheel/hookwheel/sched"
)

func TestFloodOfChangesLetsAnotherProjectGoFirst(t *testing.T) {
	c := &Catalog{queue: queue{draining: true}}
	loud, quiet := sched.Owner{Project: [16]byte{1}}, &call{owner: sched.Owner{Project: [16]byte{2}}}
	var err error
	for err == nil {
		err = c.enqueue(&call{owner: loud})
	}
	if status := c.QueueStatus(); !errors.Is(err, ErrUnavailable) || status.Loudest != loud || status.Waiting < maxQueued*9/10 {
		t.Fatalf("the flood ended with %v, at %+v", err, status)
	}
	// Each call takes half of the time that a shared batch has.
	run := func() []*call {
		b := c.queue.newBatch()
		defer b.release()
		for i := 0; i < len(b.calls); i++ {
			b.ran(b.calls[i], sharedBatchTime/2)
		}
		return b.calls
	}
	if calls := run(); len(calls) != maxBatch {
		t.Errorf("a project alone has a batch of %d", len(calls))
	}
	must(t, c.enqueue(quiet))
	if calls := run(); len(calls) != 2 || calls[0] != quiet {
		t.Errorf("the next batch has %d calls, and begins with %v", len(calls), calls[0].owner)
	}
}
