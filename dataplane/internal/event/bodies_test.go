package event

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

func TestABodyIsTakenOnceAndOnlyByItsEvent(t *testing.T) {
	var (
		bodies    Bodies
		generator ids.Generator
		events    []ids.ID
		spaces    [8][]byte
		holders   [len(spaces)]ids.ID
	)
	bodyOf := func(event ids.ID) []byte { return bytes.Repeat(event[:], 1+int(event[ids.Size-1])) }
	random, taken := rand.New(rand.NewPCG(1, 2)), map[ids.ID]bool{}
	for range 20 * mostBodies {
		events = append(events, generator.New(time.Now(), 0))
		bodies.Put(events[len(events)-1], bodyOf(events[len(events)-1]))

		age, worker := random.IntN(min(len(events), 2*mostBodies)), random.IntN(len(spaces))
		event := events[len(events)-1-age]
		found := bodies.Take(event, &spaces[worker])
		if want := age < mostBodies && !taken[event]; found != want {
			t.Fatalf("an event of age %d was found: %v", age, found)
		} else if found {
			taken[event], holders[worker] = true, event
		}
		for i, holder := range holders {
			if !holder.IsZero() && !bytes.Equal(spaces[i], bodyOf(holder)) {
				t.Fatal("a body changed after it was taken")
			}
		}
	}
	if kept := len(bodies.places) + len(bodies.spare); kept > mostBodies {
		t.Errorf("%d buffers are kept", kept)
	}
}
