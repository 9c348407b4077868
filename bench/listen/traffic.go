package listen

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
)

// sender publishes numbered bodies.
type sender struct {
	url, key string
	bodies   *payload.Set
}

func (s sender) publish(ctx context.Context, first, count int) error {
	type event struct {
		Channel string `json:"channel"`
		Body    []byte `json:"body_base64"`
	}
	events := make([]event, count)
	for i := range events {
		events[i] = event{name, s.bodies.Append(nil, first+i)}
	}
	body, err := json.Marshal(map[string][]event{"events": events})
	if err != nil {
		return err
	}
	response, err := gateway.Fetch(ctx, http.DefaultClient, http.MethodPost, s.url, http.Header{"Authorization": {"Bearer " + s.key}}, body)
	if err == nil && bytes.Count(response.Body, []byte(`"evt_`)) != count {
		err = fmt.Errorf("not every event was accepted: %s %.300s", response.Status, response.Body)
	}
	return err
}

// app is the local recipient. It checks each body, and notes its first arrival.
type app struct {
	*httptest.Server
	arrivals chan time.Time
	faults   atomic.Int64
}

func startApp(bodies *payload.Set, events int) *app {
	a, seen := &app{arrivals: make(chan time.Time, events)}, make([]atomic.Bool, events)
	a.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		number, found := bodies.Number(body)
		if err != nil || !found || number >= events || !bodies.Intact(body, number) || seen[number].Swap(true) {
			a.faults.Add(1)
			return
		}
		a.arrivals <- time.Now()
	}))
	return a
}

// await waits for that many more arrivals, and returns the time of the last.
func (a *app) await(ctx context.Context, listener *gateway.Process, count int) (last time.Time, err error) {
	silence := time.NewTimer(silenceLimit)
	defer silence.Stop()
	for ; count > 0; count-- {
		select {
		case last = <-a.arrivals:
			silence.Reset(silenceLimit)
		case <-silence.C:
			return last, fmt.Errorf("%d events have not arrived, and none has for %v", count, silenceLimit)
		case <-listener.Exited():
			return last, fmt.Errorf("the listener has ended:\n%s", listener.LogTail())
		case <-ctx.Done():
			return last, ctx.Err()
		}
	}
	return last, nil
}
