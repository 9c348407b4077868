package e2e

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/listener"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// fragileLink carries a listener's calls until it is cut.
type fragileLink struct{ cut atomic.Bool }

func (l *fragileLink) RoundTrip(request *http.Request) (*http.Response, error) {
	if l.cut.Load() {
		return nil, errors.New("the link is cut")
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+releaseAdminKey)
	return http.DefaultTransport.RoundTrip(request)
}

// fillJournal leaves a delivery in dir with a failed attempt that the node has not heard of.
// The listener runs in this process, since the command would store the machine's name.
func fillJournal(n *node, dir string) storedEvent {
	n.channel("local --partition 0")
	n.ok("endpoint create laptop --channel local --partition 1 --cli --retry-schedule 10ms --standard-webhooks --secret", releaseSecret)
	event := publishStored(n, "local", "for the listener")
	n.awaitDelivery(event.ID, 0)

	var link fragileLink
	app := listen(n.t, func(*arrival) string {
		link.cut.Store(true)
		return answer(http.StatusBadGateway, "")
	})
	ctx, stop := context.WithCancel(limited(n.t))
	defer stop()
	err := listener.Run(ctx, listener.Config{
		HTTP: &http.Client{Transport: &link}, DataURL: n.DataURL(), Endpoint: "laptop", Owner: "fixture",
		Forward: app.url, JournalDir: dir, StallTimeout: 20 * time.Second,
		Attempted: func(listener.Attempt) { stop() }, Notify: func(listener.Notice) {},
	})
	if attempts := len(app.all()); err != nil || attempts != 1 {
		n.t.Fatalf("the listener made %d attempts (error: %v)", attempts, err)
	}
	return event
}

// finishJournal needs the journal whole: nothing else knows of the first attempt.
func finishJournal(n *node, dir string, event storedEvent) {
	t, app := n.t, listen(n.t, always(http.StatusOK))
	command := n.command("listen --endpoint laptop --forward", app.url, "--journal", dir)
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = errors.Join(command.Process.Kill(), command.Wait()) }()

	got := app.await(event.ID, 1)
	if err := errors.Join(verifyWithLibraries(t, got, releaseSecret)); err != nil || got.body != string(event.Body) || got.header("Retryx-Attempt") != "2" {
		t.Fatalf("the journal's delivery arrived as %+v (signatures: %v)", got, err)
	}
	delivery := n.awaitDelivery(event.ID, 2)
	if delivery.GetAttempts()[0].GetStatusCode() != http.StatusBadGateway || delivery.GetStatus() != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED {
		t.Errorf("the journal's delivery was recorded as %v", delivery)
	}
}
