package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func offersSomething(x listenerCall) bool { return len(x.pulled.GetDeliveries()) > 0 }

// Each step kills the listener at one point of a delivery, and then the server.
func TestAListenerIsKilledAtEachStep(t *testing.T) {
	n := startNode(t)
	for i, step := range []struct {
		name    string
		catches func(listenerCall) bool
		hangs   bool // The app does not answer its first call, which is therefore repeated.
	}{
		{"before the journal write", offersSomething, false},
		{"before confirming", func(x listenerCall) bool { return x.report != nil }, true},
		{"during the call", func(x listenerCall) bool { return x.answered && len(x.report.GetReceived()) > 0 }, true},
		{"before reporting", func(x listenerCall) bool { return len(x.report.GetAttempts()) > 0 }, false},
		{"before the report's answer", func(x listenerCall) bool { return x.answered && len(x.report.GetAttempts()) > 0 }, false},
	} {
		name, state := fmt.Sprint("step", i), t.TempDir()
		url, trap := n.cliEndpoint(name), setTrap(t, n, step.catches)
		var mu sync.Mutex
		var calls []string
		seen := func() []string { mu.Lock(); defer mu.Unlock(); return slices.Clone(calls) }
		app := listen(t, func(request *arrival) string {
			mu.Lock()
			calls = append(calls, request.header("Retryx-Delivery-Id")+" #"+request.header("Retryx-Attempt")+" "+request.body)
			first := len(calls) == 1
			mu.Unlock()
			if first && step.hangs {
				<-t.Context().Done()
			}
			return answer(http.StatusOK, "")
		})
		words := "--timeout 10m --endpoint " + name + " --data-url " + trap.url + " --forward " + app.url
		listener := n.startListener(state, words)
		event := n.send(url, "body")
		awaitTrue(t, step.name, func() bool { return trap.sprung.Load() && (!step.hangs || len(seen()) == 1) })
		listener.Kill()
		n.restart()

		trap.armed.Store(false)
		listener = n.startListener(state, words)
		delivery := n.awaitDelivery(event, 1)
		last := n.awaitDelivery(n.send(url, "last"), 1)
		want := []string{delivery.Id + " #1 body", last.Id + " #1 last"}
		if step.hangs {
			want = append(want[:1:1], want...)
		}
		if !slices.Equal(seen(), want) || delivery.Status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED || len(delivery.Attempts) != 1 {
			t.Errorf("killed %s: the app got %q, want %q; the delivery is %v", step.name, seen(), want, delivery)
		}
		listener.Kill()
	}
}

func TestAListenerRetriesFromItsJournalWithNoServer(t *testing.T) {
	n, state := startNode(t), t.TempDir()
	url := n.cliEndpoint("dev", "--retry-schedule", "2s", "--retry-max-attempts", "100")
	var mended atomic.Bool
	app := listen(t, func(*arrival) string {
		if mended.Load() {
			return answer(http.StatusOK, "")
		}
		return answer(http.StatusInternalServerError, "")
	})
	listener := n.startListener(state, "--endpoint dev --forward "+app.url)
	event := n.send(url, "body")
	awaitOutput(t, listener, "attempt 1 failed, next in")
	listener.Kill()
	n.Kill()

	mended.Store(true)
	listener = n.startListener(state, "--endpoint dev --forward "+app.url)
	awaitOutput(t, listener, `(?s)Resuming from the journal.*Cannot (reach|report).* 200 `)
	listener.Kill()
	n.restart()
	n.startListener(state, "--endpoint dev --forward "+app.url)
	n.awaitCount(1, "--status succeeded")
	attempts, arrivals := n.awaitDelivery(event, 2).Attempts, app.all()
	if last := arrivals[len(arrivals)-1].header("Retryx-Attempt"); last != fmt.Sprint(len(attempts)) || attempts[0].StatusCode != http.StatusInternalServerError {
		t.Errorf("the last call was attempt %s, and the history has %v", last, attempts)
	}
}

func TestAListenerOutlastsItsPartitionsLeader(t *testing.T) {
	nodes := layOut(t, 3, "--partitions", "1")
	for _, n := range nodes {
		if err := n.Start(); err != nil {
			t.Fatal(err)
		}
	}
	leader := must(nodes[0].Client.WaitSettled(limited(t), len(nodes)))(t).Partitions[0].Leader
	doomed := slices.IndexFunc(nodes, func(n *node) bool { return n.Name == leader })
	n := nodes[(doomed+1)%len(nodes)]
	n.cliEndpoint("dev", "--deliver-backlog=false") // So a disconnection would skip deliveries.
	release := make(chan struct{})
	app := listen(t, func(*arrival) string {
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return answer(http.StatusOK, "")
	})
	awaitOutput(t, n.startListener(t.TempDir(), "--endpoint dev --timeout 10m --forward "+app.url), "Connected")

	const events = 20
	for i := range events {
		if i == events/2 {
			nodes[doomed].Kill()
			close(release)
		}
		eventually(t, func() error {
			_, err := acceptedID(n.post(n.DataURL()+"/v1/channels/dev/events", nil, "Authorization: Bearer "+n.adminKey, fmt.Sprint("Idempotency-Key: ", i)))
			return err
		})
	}
	eventually(t, func() error {
		response, err := n.Client.Deliveries.CountDeliveries(t.Context(), &hookwheelv1.CountDeliveriesRequest{
			Filter: &hookwheelv1.DeliveryFilter{Statuses: []hookwheelv1.DeliveryStatus{hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED}},
		})
		if err == nil && response.Count != events {
			err = fmt.Errorf("%d have succeeded", response.Count)
		}
		return err
	})
	if len(app.all()) != events || len(app.byEvent()) != events {
		t.Errorf("%d calls for %d events, want %d of each", len(app.all()), len(app.byEvent()), events)
	}
}

func TestAListenerRenewsAStalledConnection(t *testing.T) {
	n := startNode(t)
	var stalled atomic.Bool
	url, app := n.cliEndpoint("dev"), listen(t, always(http.StatusOK))
	trap := setTrap(t, n, func(x listenerCall) bool { return offersSomething(x) && !stalled.Swap(true) })
	listener := n.startListener(t.TempDir(), "--endpoint dev --stall-timeout 3s --data-url "+trap.url+" --forward "+app.url)
	for _, event := range []string{n.send(url, "a"), n.send(url, "b")} {
		n.awaitDelivery(event, 1)
	}
	awaitOutput(t, listener, `(?s)The connection has stalled.*Connected`)
	if got := len(app.all()); got != 2 {
		t.Errorf("%d calls, want 2", got)
	}
}
