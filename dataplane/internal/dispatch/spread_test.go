package dispatch

import (
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

func TestANodesQueuesShareOneBoundOnAttemptsInRules(t *testing.T) {
	d := &Dispatcher{windows: map[ids.ID]*window{}}
	var admitted []*queue
	for range 2 * maxInRules {
		// A queue with no claim counts as one whose next attempt has rules.
		if q := (&queue{partition: &Partition{dispatcher: d}}); d.windowAdmits(q) {
			admitted = append(admitted, q)
		}
	}
	if len(admitted) != maxInRules {
		t.Fatalf("%d queues have a place", len(admitted))
	}
	admitted[0].leaveWindowRules(&admitted[0].placeInRules)
	if !admitted[0].window.hasRoom() || d.changedWindows.Len() != 1 {
		t.Error("the queues that wait do not get the room")
	}
}
