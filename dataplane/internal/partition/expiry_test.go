package partition_test

import (
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

func sweepCommand(sweep *record.Sweep) *record.Command {
	return &record.Command{Kind: &record.Command_Sweep{Sweep: sweep}}
}

func TestALateWriteSpoilsAPlanForItsSlice(t *testing.T) {
	r := newTestReplica(t, 0)
	slice := &record.Slice{Project: project[:], FromMs: epoch.UnixMilli(), BeforeMs: epoch.UnixMilli() + 1000}
	everything := []*record.KeyRange{{Start: keys.Deliveries(nil, project), End: keys.End(keys.Deliveries(nil, project))}}
	r.Apply(sweepCommand(&record.Sweep{Watch: slice}))
	late := new(ids.Generator).New(epoch.Add(999*time.Millisecond), 0)
	r.Apply(acceptCommand(late, "", "payload", &record.Recipient{Queue: endpointID(0).Bytes()}))
	if result := r.Apply(sweepCommand(&record.Sweep{Sequence: 1, Planned: true, Ranges: everything})); result != nil || r.delivery(late.Derive(0, 0)) == nil {
		t.Fatal("a plan that was made before a pending delivery arrived has deleted it")
	}
}

func TestAnOutcomeInTheSameCommitDoesNotBringBackASweptDelivery(t *testing.T) {
	event := new(ids.Generator).New(epoch, 0)
	id := event.Derive(0, 0)
	key := keys.With(keys.Deliveries(nil, project), id)
	sweep := sweepCommand(&record.Sweep{TimeMs: epoch.Add(3 * time.Hour).UnixMilli(), Keys: [][]byte{key}}).Encode()
	outcome := outcomeCommand(id, 1, succeeded).Encode()
	for _, commit := range [][][]byte{{sweep, outcome}, {outcome, sweep}} {
		r := newTestReplica(t, 0)
		r.Apply(acceptCommand(event, "", "payload", &record.Recipient{Queue: endpointID(0).Bytes()}))
		r.Apply(cancelCommand(id))
		if r.ApplyEncoded(commit...); r.delivery(id) != nil || len(r.Contents([]byte("a"), []byte("b"))) > 0 {
			t.Fatal("the delivery or its details are stored")
		}
	}
}

func TestSteadyEventsShareTheirMarkers(t *testing.T) {
	r := newTestReplica(t, 0)
	var generator ids.Generator
	for n := range time.Duration(600) {
		r.Apply(acceptCommand(generator.New(epoch.Add(n*100*time.Millisecond), 0), "", "payload"))
	}
	if markers := len(r.Contents([]byte("x"), []byte("y"))); markers > 8 {
		t.Fatalf("a minute of events has %d markers", markers)
	}
}
