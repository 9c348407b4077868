package recovery

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

const (
	livePrefix   = "live "
	liveInterval = 10 * time.Millisecond
)

// outage is the receiver of `bench replay`, and the sender of its live traffic.
// It answers 410 until it is repaired.
type outage struct {
	mutex    sync.Mutex
	repaired bool
	gone     int    // Answers before the repair.
	arrived  []bool // By the number of a replayed event.
	missing  int
	repeats  int

	waiting   map[int64]struct{} // Live events, by when they were sent.
	latencies []time.Duration
	refused   int
	epoch     time.Time
}

func newOutage(events int) *outage {
	return &outage{arrived: make([]bool, events), missing: events, waiting: map[int64]struct{}{}, epoch: time.Now()}
}

func (o *outage) locked(use func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	use()
}

func (o *outage) receive(_ int, request *fasthttp.RequestCtx) {
	digits, live := bytes.CutPrefix(request.PostBody(), []byte(livePrefix))
	number, err := strconv.ParseInt(string(digits), 10, 64)
	o.mutex.Lock()
	defer o.mutex.Unlock()
	switch _, first := o.waiting[number]; {
	case !o.repaired:
		o.gone++
		request.SetStatusCode(fasthttp.StatusGone)
	case live && first:
		delete(o.waiting, number)
		o.latencies = append(o.latencies, time.Since(o.epoch)-time.Duration(number))
	case live || err != nil || number < 0 || number >= int64(len(o.arrived)):
	case o.arrived[number]:
		o.repeats++
	default:
		o.arrived[number] = true
		o.missing--
	}
}

// Live is what became of the new events that were sent during one stage.
type Live struct {
	Delivered int     `json:"delivered"`
	Refused   int     `json:"refused"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
	Max       float64 `json:"max_ms"`
}

func (l Live) String() string {
	return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms, most %.1f ms (%d delivered, %d refused)", l.P50, l.P99, l.Max, l.Delivered, l.Refused)
}

// during sends new events at a steady rate while stage runs, and waits for those that were accepted.
func (o *outage) during(ctx context.Context, p publisher, channel string, stage func() error) (live Live, err error) {
	sending, stop := context.WithCancel(ctx)
	var senders sync.WaitGroup
	senders.Go(func() {
		for gateway.Sleep(sending, liveInterval) == nil {
			senders.Go(func() { o.sendLive(ctx, p, channel) })
		}
	})
	err = stage()
	stop()
	if senders.Wait(); err != nil {
		return live, err
	}
	err = o.await(ctx, time.Minute, "accepted new events", func() int { return len(o.waiting) })
	o.locked(func() {
		slices.Sort(o.latencies)
		live = Live{len(o.latencies), o.refused, percentile(o.latencies, 50), percentile(o.latencies, 99), percentile(o.latencies, 100)}
		o.latencies, o.refused = nil, 0
	})
	return live, err
}

func (o *outage) sendLive(ctx context.Context, p publisher, channel string) {
	sent := int64(time.Since(o.epoch))
	o.locked(func() { o.waiting[sent] = struct{}{} })
	if _, err := p.post(ctx, "/v1/channels/"+channel+"/events", fmt.Append(nil, livePrefix, sent)); err != nil {
		o.locked(func() {
			delete(o.waiting, sent)
			o.refused++
		})
	}
}

func (o *outage) awaitGone(ctx context.Context) error {
	return o.await(ctx, stageTimeout, "events", func() int { return len(o.arrived) - o.gone })
}

func (o *outage) awaitReplayed(ctx context.Context) error {
	return o.await(ctx, stageTimeout, "replayed events", func() int { return o.missing })
}

func (o *outage) await(ctx context.Context, limit time.Duration, what string, missing func() int) error {
	return gateway.Within(ctx, limit, liveInterval, func(context.Context) (err error) {
		o.locked(func() {
			if count := missing(); count > 0 {
				err = fmt.Errorf("%d %s have not arrived", count, what)
			}
		})
		return err
	})
}
