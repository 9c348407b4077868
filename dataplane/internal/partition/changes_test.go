package partition_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// A replica may begin to lead between applying an entry and acting on it, so this holds on a follower too.
func TestPendingDeliveriesOutliveTheirCommitAndItsEntry(t *testing.T) {
	r := newTestReplica(t, 0)
	var generator ids.Generator
	kept := map[ids.ID]*record.Delivery{}
	r.OnCommit = func(changes *partition.Changes) {
		for _, change := range changes.Deliveries {
			kept[change.ID] = change.Delivery
		}
	}
	for commands := 1; commands <= 4; commands++ { // The replica leads and follows by turns.
		entry := make([][]byte, commands)
		for i := range entry {
			entry[i] = acceptCommand(generator.New(time.Now(), 0), "", "payload", &record.Recipient{Queue: endpointID(0).Bytes()}).Encode()
		}
		r.ApplyEncoded(entry...)
		for _, command := range entry {
			clear(command)
		}
	}
	if len(kept) != 10 {
		t.Fatalf("%d deliveries were made", len(kept))
	}
	for id, delivery := range kept {
		if stored := r.delivery(id); !proto.Equal(delivery, stored) {
			t.Errorf("kept %v, stored %v", delivery, stored)
		}
	}
}
