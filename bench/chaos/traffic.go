package chaos

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

const (
	// A stream has at most this many events waiting for an answer.
	maxUnanswered = 256
	racers        = 3
	retryInterval = 50 * time.Millisecond
)

// traffic is a run's senders and its receiver.
type traffic struct {
	recorder      *history.Recorder
	balancer      *trial.Balancer
	bodies        *payload.Set
	receiver      *trial.Receiver
	authorization string
	inboundPath   string
	bulkRate      int

	plantLoss bool
	planted   atomic.Pointer[int]

	cancel  func()
	senders sync.WaitGroup
	// unanswered has the start time of each request under way, by its address.
	unanswered sync.Map
}

func newTraffic(r *run) (*traffic, error) {
	t := &traffic{
		recorder: r.recorder, balancer: &r.balancer, bodies: payload.NewSet(r.session.Seed, r.Size, 0),
		authorization: "Bearer " + r.cluster.AdminKey, bulkRate: r.Rate, plantLoss: r.PlantLoss, cancel: func() {},
	}
	receiver, err := trial.Listen("127.0.0.1:0", false, t.receive)
	if err != nil {
		return nil, err
	}
	t.receiver = receiver
	return t, nil
}

func (t *traffic) start(ctx context.Context) {
	const tenth = 100 * time.Millisecond
	ctx, t.cancel = context.WithCancel(ctx)
	burst := t.bulkRate/100 + 1
	t.offer(ctx, history.Bulk, 1, burst, time.Duration(burst)*time.Second/time.Duration(t.bulkRate))
	t.offer(ctx, history.Racing, racers, 1, tenth)
	t.offer(ctx, history.Failing, 1, 1, tenth)
	t.offer(ctx, history.Paused, 1, 1, tenth)
	// These come in bursts that would break their limits.
	t.offer(ctx, history.Narrow, 1, 4*maxConcurrency, 5*tenth)
	t.offer(ctx, history.Paced, 1, 6*ratePerSecond, 6*time.Second)
	t.senders.Go(func() {
		for gateway.Sleep(ctx, tenth) == nil {
			t.submitUntilAcknowledged(ctx, t.recorder.NewEvent(history.Ordered))
		}
	})
}

// stop ends the load, and waits for the answers to what was sent.
func (t *traffic) stop() {
	t.cancel()
	t.senders.Wait()
}

// offer makes a burst of events at every interval, and submits each to that many
// nodes at once. After a stall it catches up.
func (t *traffic) offer(ctx context.Context, stream history.Stream, copies, burst int, interval time.Duration) {
	slots := make(chan struct{}, maxUnanswered)
	t.senders.Go(func() {
		for next := time.Now(); gateway.Sleep(ctx, time.Until(next)) == nil; next = next.Add(interval) {
			for range burst {
				slots <- struct{}{}
				backends, event := t.balancer.Pick(ctx, copies), t.recorder.NewEvent(stream)
				t.senders.Go(func() {
					t.race(backends, stream, event)
					<-slots
				})
			}
		}
	})
}

func (t *traffic) race(backends []*trial.Backend, stream history.Stream, event int) {
	if len(backends) == 0 {
		return
	}
	var others sync.WaitGroup
	for _, backend := range backends[1:] {
		others.Go(func() { t.submit(backend, stream, event) })
	}
	t.submit(backends[0], stream, event)
	others.Wait()
}

// submitUntilAcknowledged submits an ordered event under its key until it is acknowledged.
func (t *traffic) submitUntilAcknowledged(ctx context.Context, event int) {
	for {
		backends := t.balancer.Pick(ctx, 1)
		if len(backends) == 0 || t.submit(backends[0], history.Ordered, event) || gateway.Sleep(ctx, retryInterval) != nil {
			return
		}
	}
}

// probe sends one bulk event to a node, past the balancer.
func (t *traffic) probe(backend *trial.Backend) {
	t.senders.Go(func() { t.submit(backend, history.Bulk, t.recorder.NewEvent(history.Bulk)) })
}

// submit sends bulk events as inbound webhooks, and publishes the others with a key.
func (t *traffic) submit(backend *trial.Backend, stream history.Stream, event int) (acknowledged bool) {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.Header.SetMethod(fasthttp.MethodPost)
	request.Header.SetHost(backend.Client.Addr)
	request.Header.SetContentType("application/json")
	request.SetRequestURI(t.inboundPath)
	if stream != history.Bulk {
		request.SetRequestURI("/v1/channels/" + stream.String() + "/events")
		request.Header.Set("Authorization", t.authorization)
		request.Header.Set("Idempotency-Key", history.Key(event))
	}
	request.SetBodyRaw(t.bodies.Append(nil, event))

	submission := history.Submission{Span: history.Span{Start: t.recorder.Now()}, Event: event, Node: backend.Node.Number}
	t.unanswered.Store(request, submission.Start)
	defer t.unanswered.Delete(request)
	if backend.Client.Do(request, response) == nil {
		submission.Status, submission.EventID = response.StatusCode(), history.NewID(gjson.GetBytes(response.Body(), "id").Str)
	}
	submission.End = t.recorder.Now()
	t.recorder.Submitted(submission)
	return submission.Acknowledged()
}

// awaitAnswers waits until every request that has begun has ended.
func (t *traffic) awaitAnswers(ctx context.Context) error {
	now := t.recorder.Now()
	for waiting := true; waiting; {
		if err := gateway.Sleep(ctx, retryInterval); err != nil {
			return err
		}
		waiting = false
		for _, start := range t.unanswered.Range {
			waiting = waiting || start.(time.Duration) <= now
		}
	}
	return nil
}
