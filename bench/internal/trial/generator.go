package trial

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

const (
	requestTimeout = 60 * time.Second
	// A closed loop that is refused waits this long, so that it does not spin.
	refusalPause = 10 * time.Millisecond
	// A sleeping sender wakes up to this late even on an idle machine. That much
	// is not charged to the gateway.
	timerSlack = 2 * time.Millisecond
	// A sender does not keep the buffer of a large body.
	keptBufferBytes = 4 << 20
)

// Target says where and how events are submitted.
type Target struct {
	// Addrs are loopback host:port pairs; the connections are spread over them.
	Addrs []string
	// TLS, if set, is used for every connection.
	TLS *tls.Config
	// Balancer, if set, chooses the node for each request instead.
	Balancer *Balancer
	// Paths has the request target of each channel.
	Paths   []string
	Headers [][2]string
	// KeyHeader, if set, gives each event an idempotency key: in this header, or in its item of a batch.
	KeyHeader string
	// Sign, if set, adds the headers that depend on the body.
	Sign func(header *fasthttp.RequestHeader, body []byte)
	// Before and After wrap each body, for a gateway that wants an envelope.
	Before, After string
	// Batch, if positive, sends that many events in each request, as Hookwheel's
	// batch publish takes them, to Paths[0].
	Batch int
	// Stream sends single, bare bodies from shared memory, so that many large
	// ones can be under way at once.
	Stream bool
}

// ChannelName is the name of the channel with that number.
func ChannelName(channel int) string { return string(appendChannelName(nil, channel)) }

func appendChannelName(dst []byte, channel int) []byte {
	return strconv.AppendInt(append(dst, "load-"...), int64(channel), 10)
}

type generator struct {
	*Trial
	target     Target
	perRequest int
	clients    []*fasthttp.HostClient
	started    atomic.Int64
	// keySalt keeps the keys of two trials on one gateway apart.
	keySalt uint64
}

func newGenerator(trial *Trial, target Target) *generator {
	g := &generator{Trial: trial, target: target, perRequest: max(1, target.Batch), keySalt: rand.Uint64()}
	for _, addr := range target.Addrs {
		client := NewClient(addr, trial.config.Connections, requestTimeout)
		// The default dialer gives up after 3 s, and a slow accept is latency, not a failure.
		client.Dial = func(addr string) (net.Conn, error) { return net.DialTimeout("tcp", addr, requestTimeout) }
		client.IsTLS, client.TLSConfig = target.TLS != nil, target.TLS
		g.clients = append(g.clients, client)
	}
	return g
}

// NewClient makes an HTTP client that never repeats a request.
func NewClient(addr string, connections int, timeout time.Duration) *fasthttp.HostClient {
	return &fasthttp.HostClient{
		Addr: addr, DialDualStack: true, Name: "hookwheel-bench", MaxConns: connections, MaxIdemponentCallAttempts: 1,
		WriteBufferSize: bufferBytes, ReadTimeout: timeout, WriteTimeout: timeout, DisablePathNormalizing: true,
	}
}

func (g *generator) close() {
	for _, client := range g.clients {
		client.CloseIdleConnections()
	}
}

// start runs the senders. The context ends if one of them fails, and stop
// returns once the last request has been answered.
func (g *generator) start(ctx context.Context) (loadCtx context.Context, stop func()) {
	loadCtx, cancel := context.WithCancelCause(ctx)
	var senders sync.WaitGroup
	for connection := range g.config.Connections {
		senders.Go(func() {
			if err := g.send(loadCtx, connection); err != nil {
				cancel(err)
			}
		})
	}
	return loadCtx, func() {
		cancel(nil)
		senders.Wait()
	}
}

// send submits one request after another until ctx ends.
func (g *generator) send(ctx context.Context, connection int) error {
	client := g.clients[connection%len(g.clients)]
	var request fasthttp.Request
	var response fasthttp.Response
	var body, key []byte
	var path string
	request.Header.SetMethod(fasthttp.MethodPost)
	request.Header.SetContentType("application/json")
	request.Header.SetHost(client.Addr)
	for _, header := range g.target.Headers {
		request.Header.Set(header[0], header[1])
	}
	for {
		g.awaitRoom(ctx)
		first, ok := g.ledger.issue(g.perRequest)
		if !ok {
			return fmt.Errorf("the limit of %d events was reached before the window ended; raise --max-events", g.config.MaxEvents)
		}
		due := g.awaitTurn(ctx, first)
		if g.target.Balancer != nil {
			for _, backend := range g.target.Balancer.Pick(ctx, 1) {
				client = backend.Client
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		g.started.Add(int64(g.perRequest))
		// A URI is parsed each time that it is set. Setting the header alone would leave the last one in use.
		if next := g.target.Paths[first%len(g.target.Paths)]; next != path {
			path = next
			if request.SetRequestURI(path); client.IsTLS {
				request.URI().SetScheme("https")
			}
		}
		if g.target.KeyHeader != "" && g.target.Batch == 0 {
			key = g.appendKey(key[:0], first)
			request.Header.SetBytesV(g.target.KeyHeader, key)
		}
		for number := first; number < first+g.perRequest; number++ {
			g.ledger.entry(number).due.Store(int64(due))
		}
		if g.target.Stream {
			request.SetBodyStream(g.config.Bodies.Reader(first))
		} else {
			body = g.appendBody(body[:0], first)
			request.SetBodyRaw(body)
		}
		if g.target.Sign != nil {
			g.target.Sign(&request.Header, body)
		}
		err := client.Do(&request, &response)
		if g.config.OnAnswer != nil {
			g.config.OnAnswer(newAnswer(first%g.config.Channels, due, g.Now(), &response, err))
		}
		g.settle(first, due, &response, err)
		g.ledger.entry(first).answered.Store(true)
		if cap(body) > keptBufferBytes {
			body = nil
		}
	}
}

func (g *generator) awaitRoom(ctx context.Context) {
	for g.config.MaxOwed > 0 && g.ledger.owed() > int64(g.config.MaxOwed) && ctx.Err() == nil {
		time.Sleep(refusalPause)
	}
}

// awaitTurn returns the time that an event's latency counts from. In an open
// loop that is its place in the schedule, however late it is sent, so that a
// gateway which stalls the senders is charged for the whole stall.
func (g *generator) awaitTurn(ctx context.Context, number int) time.Duration {
	now := g.Now()
	if g.config.Rate == 0 {
		return now
	}
	due := time.Duration(g.began.Load()) + g.offsetOf(number)
	if now >= due || gateway.Sleep(ctx, due-now) != nil {
		return due
	}
	return min(g.Now(), due+timerSlack)
}

// offsetOf is an event's place in the schedule of an open loop.
func (t *Trial) offsetOf(number int) time.Duration {
	return time.Duration(float64(number) / t.config.Rate * float64(time.Second))
}

func (g *generator) unsent() int64 {
	scheduled := int64(g.config.Rate * (g.config.Warmup + g.config.Duration).Seconds())
	return max(0, scheduled-g.started.Load())
}

func (g *generator) appendBody(body []byte, first int) []byte {
	if g.target.Batch == 0 {
		return append(g.config.Bodies.Append(append(body, g.target.Before...), first), g.target.After...)
	}
	body = append(body, `{"events":[`...)
	for number := first; number < first+g.perRequest; number++ {
		body = appendChannelName(append(body, `{"channel":"`...), number%g.config.Channels)
		if g.target.KeyHeader != "" {
			body = g.appendKey(append(body, `","idempotency_key":"`...), number)
		}
		body = append(g.config.Bodies.Append(append(body, `","json":`...), number), `},`...)
	}
	return append(body[:len(body)-1], `]}`...)
}

// appendKey appends 32 hex digits. Like the UUIDs that senders use, successive keys are in no order.
func (g *generator) appendKey(dst []byte, number int) []byte {
	var raw [16]byte
	first := scramble(g.keySalt + uint64(number))
	binary.BigEndian.PutUint64(raw[:], first)
	binary.BigEndian.PutUint64(raw[8:], scramble(first))
	return hex.AppendEncode(dst, raw[:])
}

func (g *generator) settle(first int, due time.Duration, response *fasthttp.Response, err error) {
	status := response.StatusCode()
	switch {
	case err != nil:
		g.fail(err.Error())
	case status == fasthttp.StatusServiceUnavailable || status == fasthttp.StatusTooManyRequests:
		g.refuse(response)
	case status/100 != 2:
		g.fail(describe(response))
	default:
		if g.inWindow(due) {
			g.accept.record(g.Now() - due)
		}
		g.acknowledge(first, response)
	}
}

func (g *generator) acknowledge(first int, response *fasthttp.Response) {
	if g.target.Batch == 0 {
		g.ledger.acknowledge(first)
		return
	}
	results := gjson.GetBytes(response.Body(), "results").Array()
	if len(results) != g.perRequest {
		g.fail(describe(response))
		return
	}
	for i, result := range results {
		if result.Get("id").Str != "" {
			g.ledger.acknowledge(first + i)
		} else {
			g.refused.Add(1)
			g.firstRefusal.CompareAndSwap(nil, new(fmt.Sprintf("%.200q", result.Raw)))
		}
	}
}

func (g *generator) fail(problem string) {
	g.failed.Add(int64(g.perRequest))
	g.firstFailure.CompareAndSwap(nil, &problem)
	g.pause()
}

func (g *generator) refuse(response *fasthttp.Response) {
	g.refused.Add(int64(g.perRequest))
	if !IsClean(response) {
		g.unclean.Add(int64(g.perRequest))
	}
	if g.firstRefusal.Load() == nil {
		g.firstRefusal.CompareAndSwap(nil, new(describe(response)))
	}
	g.pause()
}

func (g *generator) pause() {
	if g.config.Rate == 0 {
		time.Sleep(refusalPause)
	}
}

// IsClean reports whether a refusal tells its sender why, and when to come back.
func IsClean(response *fasthttp.Response) bool {
	_, err := fasthttp.ParseUint(response.Header.Peek(fasthttp.HeaderRetryAfter))
	return err == nil && response.StatusCode() == fasthttp.StatusServiceUnavailable &&
		gjson.GetBytes(response.Body(), "code").Str == "unavailable"
}

func describe(response *fasthttp.Response) string {
	return fmt.Sprintf("status %d %.200q", response.StatusCode(), response.Body())
}
