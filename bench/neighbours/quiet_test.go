package neighbours

import (
	"net/http"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/payload"
)

func TestTallyFindsEachFault(t *testing.T) {
	q := &quietSender{small: payload.NewSet(1, 1<<10, 0), medium: payload.NewSet(1, 2<<10, 0), large: payload.NewSet(1, 4<<10, 0)}
	due := time.Unix(1000, 0)
	add := func(status int, problem string) (body []byte) {
		return q.small.Append(nil, q.issue(&event{bodies: q.small, due: due, answered: true, status: status, problem: problem}))
	}
	twice, altered := add(http.StatusOK, ""), add(http.StatusOK, "")
	altered[len(altered)/2] ^= 1
	for _, body := range [][]byte{twice, twice, altered, []byte("no event")} {
		q.receive(body, due.Add(time.Millisecond))
	}
	add(http.StatusServiceUnavailable, "busy")
	add(0, "cut off")
	if err := q.outstanding(q.events); err != nil {
		t.Errorf("nothing more can arrive, but got %v", err)
	}
	add(http.StatusOK, "")
	if q.outstanding(q.events) == nil {
		t.Error("an acknowledged event is not waited for")
	}

	got := q.tally(q.events, due.Add(time.Second))
	want := Events{Sent: 5, Refused: 1, Failed: 1, Lost: 1, Altered: 2, Duplicated: 1, FirstProblem: "busy", Latency: got.Latency}
	if got != want || got.Latency.P50 < 1000 {
		t.Errorf("got %+v; want %+v, with a second for each event that did not arrive", got, want)
	}
}
