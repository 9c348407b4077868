package trial

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

const (
	probeInterval  = 50 * time.Millisecond
	probeTimeout   = 500 * time.Millisecond
	backendTimeout = 20 * time.Second
	// BackendConnections is the most requests that a balancer can have under way to one node.
	BackendConnections = 4096
)

// Balancer spreads requests over the nodes whose /readyz last answered 200, as a
// load balancer does. It never repeats a request.
type Balancer struct {
	turn atomic.Uint64

	mutex    sync.Mutex
	backends []*Backend
}

// Backend is one node behind a balancer.
type Backend struct {
	Node   *gateway.Node
	Client *fasthttp.HostClient

	ready atomic.Bool
	stop  func()
}

// Add starts to probe a node.
func (b *Balancer) Add(node *gateway.Node) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	ctx, stop := context.WithCancel(context.Background())
	added := &Backend{Node: node, Client: NewClient(node.DataAddr, BackendConnections, backendTimeout), stop: stop}
	b.backends = append(b.backends, added)
	go added.follow(ctx)
}

func (b *Backend) follow(ctx context.Context) {
	prober := NewClient(b.Node.DataAddr, 1, probeTimeout)
	defer prober.CloseIdleConnections()
	defer b.Client.CloseIdleConnections()
	for gateway.Sleep(ctx, probeInterval) == nil {
		status, _, err := prober.Get(nil, b.Node.DataURL()+"/readyz")
		ready := err == nil && status == http.StatusOK
		if !b.ready.Load() {
			// Connections to a node's previous process must not outlive it.
			b.Client.CloseIdleConnections()
		}
		b.ready.Store(ready)
	}
}

// BackendOf finds a node that was added.
func (b *Balancer) BackendOf(node *gateway.Node) *Backend {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.backends[slices.IndexFunc(b.backends, func(other *Backend) bool { return other.Node == node })]
}

// Remove forgets a node.
func (b *Balancer) Remove(node *gateway.Node) {
	removed := b.BackendOf(node)
	removed.stop()
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.backends = slices.DeleteFunc(b.backends, func(other *Backend) bool { return other == removed })
}

// Close ends the probes.
func (b *Balancer) Close() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, backend := range b.backends {
		backend.stop()
	}
}

// Pick waits for a ready node, and returns count of them in turn: different ones
// if there are enough. It returns none if ctx ends first.
func (b *Balancer) Pick(ctx context.Context, count int) (picked []*Backend) {
	for ctx.Err() == nil {
		b.mutex.Lock()
		ready := slices.DeleteFunc(slices.Clone(b.backends), func(other *Backend) bool { return !other.ready.Load() })
		b.mutex.Unlock()
		if len(ready) > 0 {
			first := int(b.turn.Add(1))
			for i := range count {
				picked = append(picked, ready[(first+i)%len(ready)])
			}
			break
		}
		_ = gateway.Sleep(ctx, probeInterval) // The loop looks at ctx.
	}
	return picked
}
