package node

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane"
	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// publishOnce returns the id of the event that has a body's key, or "" if the node gave none.
func publishOnce(addr, body, orderingKey string) string {
	status, answer := request(http.MethodPost, "http://"+addr+"/v1/events",
		fmt.Sprintf(`{"events": [{"channel": "orders", "body": %[1]q, "idempotency_key": %[1]q, "ordering_key": %q}]}`, body, orderingKey))
	var decoded struct{ Results []struct{ ID string } }
	if status != http.StatusAccepted || json.NewDecoder(strings.NewReader(answer)).Decode(&decoded) != nil {
		return ""
	}
	return decoded.Results[0].ID
}

// Each sender publishes numbered events through any node, and repeats earlier ones. Half of them ask for order.
func TestSpreadIsTurnedOnUnderLoadWithNothingLostRepeatedOrReordered(t *testing.T) {
	const senders, perPhase, seed = 8, 60, 17
	r := newRig(t)
	a, b, c := r.three()
	nodes, admin := []*testNode{a, b, c}, a.as(testAdminKey)
	addrs := []string{a.DataAddr(), b.DataAddr(), c.DataAddr()}

	var mu sync.Mutex
	eventOf, arrivals := map[string]string{}, make([][]int, senders)
	sameEvent := func(body, id string) {
		if first := eventOf[body]; first != "" && first != id {
			t.Errorf("%q became both %s and %s", body, first, id)
		}
		eventOf[body] = id
	}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body)
		var sender, n int
		if _, err := fmt.Sscan(string(body), &sender, &n); err != nil {
			return // A leader that steps down cuts its calls short.
		}
		mu.Lock()
		defer mu.Unlock()
		sameEvent(string(body), call.Header.Get("Retryx-Event-Id"))
		arrivals[sender] = append(arrivals[sender], n)
	}))
	t.Cleanup(receiver.Close)
	a.allowLoopback()
	a.createChannel("orders", 0)
	admin.ok("EndpointService/CreateEndpoint",
		`{"endpoint": {"name": "shop", "url": %q, "channels": ["orders"], "partition": 1, "ordering": "ORDERING_FIFO_PER_KEY", "paused": true}}`, receiver.URL)

	var accepted atomic.Int64
	var stopped atomic.Bool
	var running sync.WaitGroup
	stop := func() {
		stopped.Store(true)
		running.Wait()
	}
	defer stop()
	sent := make([]int, senders)
	for sender := range senders {
		random, orderingKey := rand.New(rand.NewPCG(seed, uint64(sender))), ""
		if sender%2 == 0 {
			orderingKey = fmt.Sprint("customer-", sender)
		}
		publish := func(n int) {
			for body, end := fmt.Sprint(sender, n), time.Now().Add(deadline); time.Now().Before(end); {
				if id := publishOnce(addrs[random.IntN(len(addrs))], body, orderingKey); id != "" {
					mu.Lock()
					defer mu.Unlock()
					sameEvent(body, id)
					return
				}
			}
			t.Errorf("event %d of sender %d was never accepted", n, sender)
		}
		running.Go(func() {
			for ; !stopped.Load(); sent[sender]++ {
				var racing sync.WaitGroup
				body, addr := fmt.Sprint(sender, sent[sender]), addrs[random.IntN(len(addrs))]
				racing.Go(func() {
					if id := publishOnce(addr, body, orderingKey); id != "" {
						mu.Lock()
						defer mu.Unlock()
						sameEvent(body, id)
					}
				})
				publish(sent[sender])
				publish(random.IntN(sent[sender] + 1))
				racing.Wait()
				accepted.Add(1)
			}
		})
	}
	handOver := func(partition int) {
		r.until(func() error {
			for _, n := range nodes {
				if group := n.host.Group(dataplane.GroupOf(partition)); group.Leading() {
					return group.TransferLeadership(r.context(), "")
				}
			}
			return fmt.Errorf("partition %d has no leader", partition)
		})
	}
	for _, change := range []func(){
		func() {
			admin.ok("ChannelService/UpdateChannel", `{"id": "orders", "channel": {"spread": true}}`)
			handOver(0)
		},
		func() { admin.ok("EndpointService/UpdateEndpoint", `{"id": "shop", "endpoint": {"paused": false}}`) },
		func() {
			admin.ok("EndpointService/UpdateEndpoint", `{"id": "shop", "endpoint": {"max_concurrency": 4}}`)
			handOver(2)
		},
		func() { admin.ok("EndpointService/UpdateEndpoint", `{"id": "shop", "clear": ["max_concurrency"]}`) },
		stop,
	} {
		goal := accepted.Load() + perPhase
		r.until(func() error { return unless(accepted.Load() >= goal, "the senders make no progress") })
		change()
	}

	r.until(func() error {
		mu.Lock()
		defer mu.Unlock()
		for sender, got := range arrivals {
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(got)))); distinct != sent[sender] {
				return fmt.Errorf("%d of sender %d's %d events have arrived", distinct, sender, sent[sender])
			}
		}
		return nil
	})
	mu.Lock()
	defer mu.Unlock()
	for sender := 0; sender < senders; sender += 2 {
		// A change of leader may repeat an attempt, but never after a later event's.
		if !slices.IsSorted(arrivals[sender]) {
			t.Errorf("sender %d's events came as %v", sender, arrivals[sender])
		}
	}
	used := map[uint16]bool{}
	for _, text := range eventOf {
		id, _ := ids.Event.Parse(text)
		used[id.Partition()] = true
	}
	if len(used) != a.table.Partitions() {
		t.Errorf("the events are in partitions %v", used)
	}
	a.wantEqualReplicas()
}
