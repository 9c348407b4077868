package neighbours

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/neighbours/internal/loud"
)

const (
	quietInterval = 10 * time.Millisecond
	mediumEvery   = 10
	largeEvery    = 200
	// freshEvery has no factor in common with the others, so every size gets new connections.
	freshEvery = 19
	poolSize   = 16
)

// Events is what became of the quiet sender's events in one window.
type Events struct {
	Sent int `json:"sent"`
	// Refused counts 429 and 503 answers, Failed all other outcomes but success.
	Refused int `json:"refused"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
	// Lost counts the other acknowledged events that had not arrived by the end of the drain.
	Lost         int    `json:"lost"`
	Altered      int    `json:"altered"`
	Duplicated   int    `json:"duplicated"`
	FirstProblem string `json:"first_problem,omitempty"`
	// Latency runs from an event's scheduled time to its arrival, or to the end of the drain.
	Latency      trial.Latency `json:"latency"`
	LargeLatency trial.Latency `json:"large_latency"`
}

func (e Events) faults() int { return e.Refused + e.Failed + e.Skipped + e.Lost + e.Altered }

// event is one of the quiet sender's events.
type event struct {
	bodies       *payload.Set
	due, arrived time.Time
	arrivals     int
	altered      bool
	answered     bool
	// status is 0 if there was no response, and problem empty if the event was acknowledged.
	status  int
	problem string
}

// quietSender sends events in an open loop, and receives them.
type quietSender struct {
	url                  string
	small, medium, large *payload.Set
	// Like most senders' clients, net/http drops an idle connection that the node has closed.
	pooled, fresh *http.Client
	receiver      *trial.Receiver

	mutex  sync.Mutex
	events []*event
	// strays counts the arrivals, since the last tally, that were no event.
	strays int
}

func newQuietSender(seed uint64, url string) (q *quietSender, err error) {
	q = &quietSender{
		url: url, small: payload.NewSet(seed, 1<<10, 0), medium: payload.NewSet(seed, 100_000, 0), large: payload.NewSet(seed, 3_000_000, 0),
		pooled: &http.Client{Transport: &http.Transport{MaxConnsPerHost: poolSize, MaxIdleConnsPerHost: poolSize}},
		fresh:  &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	}
	q.receiver, err = trial.Listen("127.0.0.1:0", false, func(_ int, request *fasthttp.RequestCtx) { q.receive(request.PostBody(), time.Now()) })
	return q, err
}

func (q *quietSender) close() {
	q.receiver.Close()
	q.pooled.CloseIdleConnections()
}

// bodiesAt chooses the size of the event at that place in a window.
func (q *quietSender) bodiesAt(place int) *payload.Set {
	switch {
	case place%largeEvery == largeEvery/4:
		return q.large
	case place%mediumEvery == mediumEvery-1:
		return q.medium
	default:
		return q.small
	}
}

// offer sends events for the length of the window, and waits for them for up to drain more.
func (q *quietSender) offer(ctx context.Context, eventType string, window, drain time.Duration) Events {
	ctx, cancel := context.WithTimeout(ctx, window+drain)
	defer cancel()
	var requests sync.WaitGroup
	var events []*event
	for place, start := 0, time.Now(); place < int(window/quietInterval); place++ {
		e := &event{bodies: q.bodiesAt(place), due: start.Add(time.Duration(place) * quietInterval)}
		number := q.issue(e)
		body := e.bodies.Append(nil, number)
		events = append(events, e)
		_ = gateway.Sleep(ctx, time.Until(e.due)) // If ctx has ended, the request fails.
		requests.Go(func() { q.send(ctx, e, number, eventType, body) })
	}
	_ = gateway.Until(ctx, quietInterval, func() error { return q.outstanding(events) }) // The tally counts what is left.
	requests.Wait()
	return q.tally(events, time.Now())
}

func (q *quietSender) issue(e *event) (number int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.events = append(q.events, e)
	return len(q.events) - 1
}

func (q *quietSender) send(ctx context.Context, e *event, number int, eventType string, body []byte) {
	client := q.pooled
	if number%freshEvery == 0 {
		client = q.fresh
	}
	response, err := gateway.Fetch(ctx, client, http.MethodPost, q.url, http.Header{"Content-Type": {"application/json"}, loud.TypeHeader: {eventType}}, body)
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if e.answered = true; err != nil {
		e.problem = cmp.Or(errors.Unwrap(err), err).Error() // Without the URL, which has the token.
	} else if e.status = response.StatusCode; e.status != http.StatusOK {
		e.problem = fmt.Sprintf("status %d %.200q", e.status, response.Body)
	}
}

func (q *quietSender) receive(body []byte, now time.Time) {
	for _, bodies := range []*payload.Set{q.small, q.medium, q.large} {
		if number, found := bodies.Number(body); found {
			q.arrive(number, bodies.Intact(body, number), now)
			return
		}
	}
	q.arrive(-1, false, now)
}

func (q *quietSender) arrive(number int, intact bool, now time.Time) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if number < 0 || number >= len(q.events) {
		q.strays++
		return
	}
	e := q.events[number]
	if e.arrivals++; e.arrivals == 1 {
		e.arrived = now
	}
	e.altered = e.altered || !intact
}

func (q *quietSender) outstanding(events []*event) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, e := range events {
		if !e.answered || e.problem == "" && e.arrivals == 0 {
			return errors.New("an event is under way")
		}
	}
	return nil
}

func (q *quietSender) tally(events []*event, end time.Time) Events {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	sum := Events{Sent: len(events), Altered: q.strays}
	q.strays = 0
	var all, large []time.Duration
	for _, e := range events {
		switch {
		case e.status == http.StatusServiceUnavailable || e.status == http.StatusTooManyRequests:
			sum.Refused++
		case e.problem != "":
			sum.Failed++
		case e.arrivals == 0:
			sum.Lost++
		}
		if e.altered {
			sum.Altered++
		}
		sum.Duplicated += max(0, e.arrivals-1)
		sum.FirstProblem = cmp.Or(sum.FirstProblem, e.problem)
		latency := cmp.Or(e.arrived, end).Sub(e.due)
		if all = append(all, latency); e.bodies == q.large {
			large = append(large, latency)
		}
	}
	sum.Latency, sum.LargeLatency = trial.LatencyOf(all), trial.LatencyOf(large)
	return sum
}
