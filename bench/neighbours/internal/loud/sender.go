package loud

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

const (
	requestTimeout = time.Minute
	// refusalPause keeps a sender that is refused from spinning. It ignores Retry-After.
	refusalPause = 10 * time.Millisecond
)

// neighbour is the state of a neighbour's process.
type neighbour struct {
	Plan
	counter
	control *gateway.Client
	data    *fasthttp.HostClient
	bodies  *payload.Set
	issued  atomic.Int64
}

func newNeighbour(plan Plan) *neighbour {
	const bodyBytes, mostConnections = 1 << 10, 20_000
	n := &neighbour{
		Plan: plan, control: gateway.NewClient("http://"+plan.ControlAddr, plan.Key),
		data: trial.NewClient(plan.DataAddr, mostConnections, requestTimeout), bodies: payload.NewSet(plan.Seed, bodyBytes, 0),
	}
	n.data.Dial = dial
	return n
}

// dial makes a connection that leaves no port in TIME_WAIT, of which the quiet sender would run out too.
func dial(addr string) (net.Conn, error) {
	connection, err := net.DialTimeout("tcp", addr, requestTimeout)
	if err != nil {
		return nil, err
	}
	_ = connection.(*net.TCPConn).SetLinger(0) // It fails only on a connection that has ended.
	return connection, nil
}

// sender makes one request at a time.
type sender struct {
	*neighbour
	request  fasthttp.Request
	response fasthttp.Response
	body     []byte
}

func (n *neighbour) newSender(path string) *sender {
	s := &sender{neighbour: n}
	s.request.SetRequestURI(path)
	s.request.Header.SetMethod(fasthttp.MethodPost)
	s.request.Header.SetHost(n.DataAddr)
	s.request.Header.SetContentType("application/json")
	s.request.Header.Set(TypeHeader, n.Kind)
	return s
}

// nextBody is good until the next call.
func (s *sender) nextBody() []byte {
	s.body = s.bodies.Append(s.body[:0], int(s.issued.Add(1)))
	return s.body
}

// send makes a request and counts its outcome.
func (s *sender) send(body []byte) (accepted bool) {
	s.request.SetBodyRaw(body)
	s.count(func(n *Noise) { n.Sent++ })
	err := s.data.Do(&s.request, &s.response)
	s.count(func(n *Noise) {
		switch status := s.response.StatusCode(); {
		case err != nil:
			n.Broken++
			n.note(err.Error())
		case status/100 == 2:
			n.Accepted++
			accepted = true
		case trial.IsClean(&s.response):
			n.Refused++
		case status == fasthttp.StatusUnauthorized || status == fasthttp.StatusNotFound:
			n.Rejected++
		default:
			n.Unclean++
			n.note(fmt.Sprintf("status %d %.200q", status, s.response.Body()))
		}
	})
	if !accepted {
		time.Sleep(refusalPause)
	}
	return accepted
}

// insist sends a body until it is accepted.
func (s *sender) insist(ctx context.Context, body []byte) {
	for accepted := false; !accepted && ctx.Err() == nil; {
		accepted = s.send(body)
	}
}

// keepBacklog has a few events accepted at once, and then one more at each interval.
func keepBacklog(ctx context.Context, interval time.Duration, sendOne func()) {
	const backlog = 3
	for sent := 1; ctx.Err() == nil; sent++ {
		if sendOne(); sent >= backlog {
			_ = gateway.Sleep(ctx, interval) // The loop checks ctx.
		}
	}
}

// senderEvidence starts the evidence of a neighbour whose requests are valid.
func senderEvidence(n Noise, leastAccepted int) (checks summary.Checks) {
	checks.Add("requests accepted", float64(n.Accepted), summary.AtLeast(float64(leastAccepted)))
	checks.Add("neither accepted nor refused cleanly", float64(n.Unclean+n.Rejected), summary.AtMost(0))
	return checks
}
