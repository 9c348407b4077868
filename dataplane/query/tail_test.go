package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestATailPagesThroughCommitsAndReportsGaps(t *testing.T) {
	w := newWorld(t)
	project := w.project()
	wanted, other := w.channel(project, 0), w.channel(project, 0)
	w.publish(wanted, post())
	tail, err := w.reader.Tail(t.Context(), Scope{Project: project, Channels: []ids.ID{wanted.id}}, nil)
	must(t, err)

	publish := func() string { return ids.Event.Format(w.publish(wanted, post())) }
	expect := func(want ...string) (polls int) {
		t.Helper()
		var got []string
		for more := true; more; polls++ {
			more, err = tail.Poll(t.Context(), func(message *hookwheelv1.TailEventsResponse) error {
				got = append(got, cmp.Or(message.Event.GetId(), fmt.Sprint("gap ", message.Gap)))
				return nil
			})
			must(t, err)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		return polls
	}
	flood := func(events int) {
		for range events / 500 {
			w.fill(500, other, placed{project, ids.ID{1}, 0}, pending)
		}
	}

	first := publish()
	flood(500)
	if polls := expect(first, publish()); polls != 2 {
		t.Errorf("it took %d pages, want 2", polls)
	}

	unread := publish()
	w.Down[0].Store(true)
	if _, err := tail.Poll(t.Context(), nil); !errors.Is(err, ErrUnavailable) {
		t.Errorf("without the partition: got %v", err)
	}
	w.Down[0].Store(false)
	expect(unread)

	publish()
	flood(17_000)
	expect("gap true", publish())
}
