package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// load posts distinct events until it is stopped, and keeps those that were acknowledged.
type load struct {
	t       *testing.T
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu     sync.Mutex
	bodies map[string]string
}

func startLoad(n *node, ingestURL string) *load {
	const senders, mostEach = 8, 5000
	ctx, cancel := context.WithCancel(n.t.Context())
	l := &load{t: n.t, cancel: cancel, bodies: map[string]string{}}
	for sender := range senders {
		l.senders.Go(func() {
			for i := 0; i < mostEach && ctx.Err() == nil; {
				body := fmt.Sprintf(`{"sender": %d, "number": %d}`, sender, i)
				id, err := acceptedID(n.post(ingestURL, []byte(body)))
				if err != nil {
					time.Sleep(5 * time.Millisecond)
					continue
				}
				l.mu.Lock()
				l.bodies[id] = body
				l.mu.Unlock()
				i++
			}
		})
	}
	return l
}

func (l *load) acknowledged() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.bodies)
}

func (l *load) awaitMore(count int) {
	l.t.Helper()
	goal := len(l.acknowledged()) + count
	eventually(l.t, func() error {
		if have := len(l.acknowledged()); have < goal {
			return fmt.Errorf("%d events are acknowledged, want %d", have, goal)
		}
		return nil
	})
}

// finish stops the load, and waits until every acknowledged event has reached each receiver intact.
func (l *load) finish(recipients ...*receiver) {
	l.t.Helper()
	l.cancel()
	l.senders.Wait()
	for _, recipient := range recipients {
		eventually(l.t, func() error {
			arrived := recipient.byEvent()
			for id, body := range l.bodies {
				if len(arrived[id]) == 0 || arrived[id][0].body != body {
					return fmt.Errorf("of %d acknowledged events, %s has not arrived as %s", len(l.bodies), id, body)
				}
			}
			return nil
		})
	}
	l.t.Logf("%d events were acknowledged", len(l.bodies))
}

// fanOut makes a channel with one endpoint in its own partition and one in another.
func fanOut(n *node, respond func(*arrival) string) (ingestURL string, recipients []*receiver) {
	ingestURL = n.channel("in --partition 0")
	for partition := range 2 {
		recipients = append(recipients, listen(n.t, respond))
		n.ok(fmt.Sprintf("endpoint create out%d --channel in --partition %[1]d --timeout 30s --url %s", partition, recipients[partition].url))
	}
	return ingestURL, recipients
}

// failing makes a delivery that fails by the schedule, and returns it once it has had attempts.
func failing(n *node, name, schedule string, attempts int) (*hookwheelv1.Delivery, *receiver) {
	recipient, ingestURL := listen(n.t, always(http.StatusBadGateway)), n.channel(name)
	n.ok("endpoint create", name, "--channel", name, "--retry-schedule", schedule, "--url", recipient.url)
	return n.awaitDelivery(n.send(ingestURL, name), attempts), recipient
}

func TestKillUnderLoadLosesNothingAndKeepsRetries(t *testing.T) {
	const kills, soonDelay = 5, 2 * time.Second
	n := startNode(t)
	ingestURL, recipients := fanOut(n, always(http.StatusOK))
	later, laterRecipient := failing(n, "later", "10ms,1h", 2)
	soon, soonRecipient := failing(n, "soon", soonDelay.String()+",1h", 1)

	traffic := startLoad(n, ingestURL)
	for range kills {
		traffic.awaitMore(300)
		n.restart()
		now := n.awaitDelivery(later.GetEvent(), 2)
		now.StatusReason = later.GetStatusReason() // It is not stored, and may lag.
		if !proto.Equal(now, later) || now.NextAttemptTime == nil {
			t.Fatalf("a waiting retry changed from %v to %v", later, now)
		}
	}
	traffic.finish(recipients...)
	for _, recipient := range recipients {
		for id, arrived := range recipient.byEvent() {
			for _, again := range arrived {
				if again.header("Retryx-Attempt") != "1" || again.header("Retryx-Delivery-Id") != arrived[0].header("Retryx-Delivery-Id") {
					t.Fatalf("%s was repeated with %q, after %q", id, again.headers, arrived[0].headers)
				}
			}
		}
	}

	attempts := n.awaitDelivery(soon.GetEvent(), 2).GetAttempts()
	if gap := attempts[1].GetStartTime().AsTime().Sub(attempts[0].GetStartTime().AsTime()); gap < soonDelay || len(attempts) != 2 {
		t.Errorf("want a second attempt no sooner than %s, got %v", soonDelay, attempts)
	}
	for _, retry := range soonRecipient.all()[1:] {
		if retry.header("Retryx-Attempt") != "2" {
			t.Errorf("the retry came with %q", retry.headers)
		}
	}
	if got := len(laterRecipient.all()); got != 2 {
		t.Errorf("the retry that is an hour away arrived: %d attempts", got)
	}
}

func TestSIGTERMExitsCleanlyAndRepeatsNothing(t *testing.T) {
	n := startNode(t)
	// Slow answers keep attempts under way at every moment.
	ingestURL, recipients := fanOut(n, func(*arrival) string {
		time.Sleep(20 * time.Millisecond)
		return answer(http.StatusOK, "")
	})
	traffic := startLoad(n, ingestURL)
	for range 3 {
		traffic.awaitMore(200)
		if err := n.Process().Terminate(limited(t)); err != nil {
			t.Fatalf("after SIGTERM: %v", err)
		}
		n.restart()
	}
	traffic.finish(recipients...)
	n.awaitCount(0, "--status pending")
	for _, recipient := range recipients {
		for id, arrived := range recipient.byEvent() {
			if len(arrived) != 1 {
				t.Fatalf("%s arrived %d times", id, len(arrived))
			}
		}
	}
}
