package chaos

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

const (
	probeInterval  = 50 * time.Millisecond
	probeTimeout   = 500 * time.Millisecond
	requestTimeout = 20 * time.Second
	maxConnections = 4096
)

// balancer spreads requests over the nodes whose /readyz last answered 200, as a
// load balancer does. It never repeats a request.
type balancer struct {
	turn atomic.Uint64

	mutex    sync.Mutex
	backends []*backend
	added    int
}

type backend struct {
	node *gateway.Node
	// number is the one in the node's name.
	number int
	client *fasthttp.HostClient
	ready  atomic.Bool
	stop   func()
}

func (b *balancer) add(node *gateway.Node) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.added++
	ctx, stop := context.WithCancel(context.Background())
	added := &backend{node: node, number: b.added, client: trial.NewClient(node.DataAddr, maxConnections, requestTimeout), stop: stop}
	b.backends = append(b.backends, added)
	go added.follow(ctx)
}

func (b *backend) follow(ctx context.Context) {
	prober := trial.NewClient(b.node.DataAddr, 1, probeTimeout)
	defer prober.CloseIdleConnections()
	defer b.client.CloseIdleConnections()
	for gateway.Sleep(ctx, probeInterval) == nil {
		status, _, err := prober.Get(nil, b.node.DataURL()+"/readyz")
		ready := err == nil && status == http.StatusOK
		if !b.ready.Load() {
			// Connections to a node's previous process must not outlive it.
			b.client.CloseIdleConnections()
		}
		b.ready.Store(ready)
	}
}

func (b *balancer) backendOf(node *gateway.Node) *backend {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.backends[slices.IndexFunc(b.backends, func(other *backend) bool { return other.node == node })]
}

func (b *balancer) remove(node *gateway.Node) {
	removed := b.backendOf(node)
	removed.stop()
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.backends = slices.DeleteFunc(b.backends, func(other *backend) bool { return other == removed })
}

func (b *balancer) close() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, backend := range b.backends {
		backend.stop()
	}
}

// pick waits for a ready node, and returns count of them in turn: different ones
// if there are enough. It returns none if ctx ends first.
func (b *balancer) pick(ctx context.Context, count int) (picked []*backend) {
	for ctx.Err() == nil {
		b.mutex.Lock()
		ready := slices.DeleteFunc(slices.Clone(b.backends), func(other *backend) bool { return !other.ready.Load() })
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
