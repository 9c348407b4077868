package loud

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// attemptTimeout is an endpoint's default. A recipient that hangs gets through one delivery in that time.
const attemptTimeout = 10 * time.Second

// hanging keeps a backlog for endpoints that have never been tried, and never respond.
func (n *neighbour) hanging(ctx context.Context) (start func(), err error) {
	channel, err := n.subscribe(ctx, n.Size, n.hang, nil)
	s := n.newSender(channel.IngestPath)
	return func() { keepBacklog(ctx, attemptTimeout, func() { s.insist(ctx, s.nextBody()) }) }, err
}

// jobs does the same with jobs. Each host is a listener on a loopback address of its own.
func (n *neighbour) jobs(ctx context.Context) (start func(), err error) {
	const senders = 32
	// One port for all leaves the kernel's range to outgoing connections.
	port, err := gateway.ReservePort()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, port.Release)
	host, number := netip.MustParseAddr("127.1.0.0"), netip.MustParseAddrPort(port.Addr()).Port()
	jobs := make([][]byte, n.Size)
	for i := range jobs {
		host = host.Next()
		url, err := listen(netip.AddrPortFrom(host, number).String(), n.hang)
		if err != nil {
			return nil, err
		}
		jobs[i] = fmt.Appendf(nil, `{"url":%q,"timeout":%q,"json":%s}`, url, attemptTimeout, n.bodies.Append(nil, i))
	}
	submitToEach := func() {
		var group sync.WaitGroup
		for first := range senders {
			group.Go(func() {
				s := n.newSender("/v1/jobs")
				s.request.Header.Set("Authorization", "Bearer "+n.Key)
				for i := first; i < len(jobs); i += senders {
					s.insist(ctx, jobs[i])
				}
			})
		}
		group.Wait()
	}
	return func() { keepBacklog(ctx, attemptTimeout, submitToEach) }, nil
}

// hangingEvidence asks for few attempts at once, since a node may hold most of them back.
func hangingEvidence(size int, n Noise) summary.Checks {
	const leastHanging = 64
	checks := senderEvidence(n, 1)
	checks.Add("attempts", float64(n.Holds), summary.Target{})
	checks.Add("most hanging at once", float64(n.MostHeld), summary.AtLeast(float64(min(size, leastHanging))))
	return checks
}
