// Package traffic sends and receives the streams of package history, and gathers what their checks need.
package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// A stream has at most this many events waiting for an answer.
	maxUnanswered = 256
	racers        = 3
	retryInterval = 50 * time.Millisecond
	// orderingKeys are enough that they will not all fall in one partition.
	orderingKeys = 8
)

// Config is what traffic needs from its run.
type Config struct {
	Recorder *history.Recorder
	Balancer *trial.Balancer
	Bodies   *payload.Set
	AdminKey string
	// BulkRate is the bulk events a second. At 0, only the streams of batches and spread channels are sent.
	BulkRate int
	// PlantLoss makes the receiver swallow one delivery.
	PlantLoss bool
}

// Traffic is a run's senders and its receiver.
type Traffic struct {
	Config
	receiver    *trial.Receiver
	inboundPath string

	// NoRepeats, while it is set, keeps the late streams from submitting their recent events again.
	NoRepeats atomic.Bool

	batches atomic.Int64
	planted atomic.Pointer[int]

	// limitedTerm is the term of the limited partition as of observed.
	limitedTerm uint64
	observed    time.Duration

	cancel  func()
	senders sync.WaitGroup
	// unanswered has the start time of each request under way, by its address.
	unanswered sync.Map
	// interrupted has, for each lane, the event that was still unacknowledged at the last Stop.
	interrupted sync.Map
}

// event is one that may be submitted several times.
type event struct {
	history.Lane
	number int
}

// New starts the receiver.
func New(config Config) (t *Traffic, err error) {
	t = &Traffic{Config: config, cancel: func() {}}
	if t.receiver, err = trial.Listen("127.0.0.1:0", false, t.receive); err != nil {
		return nil, err
	}
	return t, nil
}

// Close stops the senders and the receiver.
func (t *Traffic) Close() {
	t.Stop()
	t.receiver.Close()
}

// Start starts the senders. They can be started again after Stop.
func (t *Traffic) Start(ctx context.Context) {
	const tenth = 100 * time.Millisecond
	ctx, t.cancel = context.WithCancel(ctx)
	if t.BulkRate > 0 {
		burst := t.BulkRate/100 + 1
		t.offer(ctx, history.Bulk, 1, burst, time.Duration(burst)*time.Second/time.Duration(t.BulkRate))
		t.offer(ctx, history.Racing, racers, 1, tenth)
		t.offer(ctx, history.Failing, 1, 1, tenth)
		t.offer(ctx, history.Paused, 1, 1, tenth)
		// These come in bursts that would break their limits.
		t.offer(ctx, history.Narrow, 1, 4*maxConcurrency, 5*tenth)
		t.offer(ctx, history.Paced, 1, 6*ratePerSecond, 6*time.Second)
		t.offerInOrder(ctx, history.Lane{Stream: history.Ordered}, tenth)
	}
	t.offer(ctx, history.Batched, 1, maxBatchEvents*3/2, 5*tenth)
	t.offerInOrder(ctx, history.Lane{Stream: history.BatchedOrdered}, tenth/2)
	t.offer(ctx, history.SpreadKeyed, racers, 4*maxConcurrency, 10*tenth)
	t.offer(ctx, history.LateKeyed, racers, 1, tenth)
	for key := 1; key <= orderingKeys; key++ {
		t.offerInOrder(ctx, history.Lane{Stream: history.SpreadOrdered, Key: key}, 2*tenth)
		t.offerInOrder(ctx, history.Lane{Stream: history.LateOrdered, Key: key}, 2*tenth)
	}
}

// Stop ends the load, and waits for the answers to what was sent.
func (t *Traffic) Stop() {
	t.cancel()
	t.senders.Wait()
}

// offer makes a burst of events at every interval, and submits each to that many
// nodes at once. After a stall it catches up.
func (t *Traffic) offer(ctx context.Context, stream history.Stream, copies, burst int, interval time.Duration) {
	slots := make(chan struct{}, maxUnanswered)
	t.senders.Go(func() {
		var recent []event
		send := func(e event, copies int) {
			slots <- struct{}{}
			backends := t.Balancer.Pick(ctx, copies)
			t.senders.Go(func() {
				t.race(backends, e)
				<-slots
			})
		}
		for next := time.Now(); gateway.Sleep(ctx, time.Until(next)) == nil; next = next.Add(interval) {
			for range burst {
				e := t.newEvent(history.Lane{Stream: stream})
				if send(e, copies); stream.Late() && !t.NoRepeats.Load() {
					send(remember(&recent, e), 1)
				}
			}
		}
	})
}

// offerInOrder submits each event of a lane until it is acknowledged, and only then the next.
func (t *Traffic) offerInOrder(ctx context.Context, lane history.Lane, interval time.Duration) {
	t.senders.Go(func() {
		var recent []event
		for gateway.Sleep(ctx, interval) == nil {
			left, found := t.interrupted.LoadAndDelete(lane)
			if !found {
				left = t.newEvent(lane)
			}
			e := left.(event)
			if !t.submitUntilAcknowledged(ctx, e) {
				t.interrupted.Store(lane, e)
			} else if lane.Stream.Late() && !t.NoRepeats.Load() {
				t.race(t.Balancer.Pick(ctx, 1), remember(&recent, e))
			}
		}
	})
}

// remember adds to the latest events, and returns one of them to repeat. Just after a channel is
// spread, that repeats keys from before.
func remember(recent *[]event, latest event) event {
	const kept = 32
	*recent = append((*recent)[max(0, len(*recent)-kept):], latest)
	return (*recent)[rand.IntN(len(*recent))]
}

func (t *Traffic) newEvent(lane history.Lane) event { return event{lane, t.Recorder.NewEvent(lane)} }

func (t *Traffic) race(backends []*trial.Backend, e event) {
	if len(backends) == 0 {
		return
	}
	var others sync.WaitGroup
	for _, backend := range backends[1:] {
		others.Go(func() { t.submit(backend, e) })
	}
	t.submit(backends[0], e)
	others.Wait()
}

func (t *Traffic) submitUntilAcknowledged(ctx context.Context, e event) (acknowledged bool) {
	for {
		backends := t.Balancer.Pick(ctx, 1)
		if len(backends) > 0 && t.submit(backends[0], e) {
			return true
		}
		if gateway.Sleep(ctx, retryInterval) != nil {
			return false
		}
	}
}

// Probe sends one bulk event to a node, past the balancer.
func (t *Traffic) Probe(backend *trial.Backend) {
	t.senders.Go(func() { t.submit(backend, t.newEvent(history.Lane{Stream: history.Bulk})) })
}

// submit sends bulk events as inbound webhooks, and publishes the others with a key.
func (t *Traffic) submit(backend *trial.Backend, e event) (acknowledged bool) {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.Header.SetMethod(fasthttp.MethodPost)
	request.Header.SetHost(backend.Client.Addr)
	request.Header.SetContentType("application/json")
	request.SetRequestURI(t.inboundPath)
	if e.Stream != history.Bulk {
		request.SetRequestURI("/v1/channels/" + e.Stream.String() + "/events")
		request.Header.Set("Authorization", "Bearer "+t.AdminKey)
		request.Header.Set("Idempotency-Key", history.Key(e.number))
	}
	if e.Key > 0 {
		request.Header.Set("Ordering-Key", fmt.Sprint("lane-", e.Key))
	}
	request.SetBodyRaw(t.Bodies.Append(nil, e.number))

	submission := history.Submission{Span: history.Span{Start: t.Recorder.Now()}, Event: e.number, Node: backend.Node.Number}
	t.unanswered.Store(request, submission.Start)
	defer t.unanswered.Delete(request)
	if backend.Client.Do(request, response) == nil {
		text := gjson.GetBytes(response.Body(), "id").Str
		id, _ := ids.Event.Parse(text) // An acknowledgement without an id breaks another invariant.
		submission.Status, submission.EventID, submission.Partition = response.StatusCode(), history.NewID(text), id.Partition()
	}
	submission.End = t.Recorder.Now()
	t.Recorder.Submitted(submission)
	return submission.Acknowledged()
}

// Gracefully calls restart, during which no request may fail.
func (t *Traffic) Gracefully(ctx context.Context, restart func() error) error {
	span := history.Span{Start: t.Recorder.Now()}
	if err := restart(); err != nil {
		return err
	}
	span.End = t.Recorder.Now()
	t.Recorder.Update(func(h *history.History) { h.Graceful = append(h.Graceful, span) })
	// The next fault must not catch one of these requests in flight.
	return t.AwaitAnswers(ctx)
}

// AwaitAnswers waits until every request that has begun has ended.
func (t *Traffic) AwaitAnswers(ctx context.Context) error {
	now := t.Recorder.Now()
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

// Observe takes the status of a whole cluster, and when it was asked for. If the partition with the
// limited endpoints has changed leader since the last call, their limits were allowed to lapse.
func (t *Traffic) Observe(status *hookwheelv1.Cluster, asked time.Duration) error {
	if len(status.GetPartitions()) <= limitedPartition {
		return fmt.Errorf("the cluster has only %d partitions", len(status.GetPartitions()))
	}
	term := status.GetPartitions()[limitedPartition].GetTerm()
	if t.limitedTerm != 0 && term != t.limitedTerm {
		lapse := history.Span{Start: t.observed, End: t.Recorder.Now() + AttemptTimeout}
		t.Recorder.Update(func(h *history.History) { h.Lapses = append(h.Lapses, lapse) })
	}
	t.limitedTerm, t.observed = term, asked
	return nil
}

// LimitsBound reports whether each limit was binding for some arrival before the last Observe.
func (t *Traffic) LimitsBound() bool { return history.LimitsBound(t.Recorder.History(), t.observed) }
