package trial

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/internal/payload"
)

// keeper is a gateway that keeps what it accepts until the test delivers it.
type keeper struct {
	fake
	target Target
	kept   chan []byte
}

// newKeeper answers with status. One connection may send for as long as MaxOwed lets it.
func newKeeper(t *testing.T, config Config, status int) *keeper {
	t.Helper()
	t.Parallel()
	config.Bodies, config.Connections, config.MaxEvents, config.MaxOwed = payload.NewSet(1, 64<<10, 0), 1, 1_000_000, 4
	trial, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(trial.Close)
	h := &keeper{fake: fake{trial: trial}, kept: make(chan []byte, 1000)}
	server, err := Listen("127.0.0.1:0", false, func(_ int, ctx *fasthttp.RequestCtx) {
		if ctx.SetStatusCode(status); status == fasthttp.StatusOK {
			h.kept <- bytes.Clone(ctx.PostBody())
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	h.target = Target{Addrs: []string{server.listener.Addr().String()}, Paths: []string{"/"}, Stream: true}
	return h
}

func (h *keeper) fill(t *testing.T) {
	t.Helper()
	if err := h.trial.Fill(t.Context(), h.target, 5); err != nil || len(h.kept) != 5 {
		t.Fatalf("%d events are kept, %v; want the senders to stop one past MaxOwed", len(h.kept), err)
	}
}

func (h *keeper) release(t *testing.T, events int) (Result, error) {
	t.Helper()
	return h.trial.Release(t.Context(), func() error {
		for range events {
			h.deliver(0, <-h.kept)
		}
		return nil
	}, nil)
}

func TestAReleasedBacklogArrivesIntact(t *testing.T) {
	h := newKeeper(t, Config{Drain: time.Minute}, fasthttp.StatusOK)
	h.fill(t)
	if r, err := h.release(t, 5); err != nil || r.Acknowledged != 5 || r.DeliveredPerSecond != 5/r.DrainSeconds {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestABacklogThatStallsIsLost(t *testing.T) {
	h := newKeeper(t, Config{Drain: time.Hour}, fasthttp.StatusOK)
	h.fill(t)
	h.trial.config.Stall = time.Millisecond
	if r, err := h.release(t, 4); err == nil || r.Lost != 1 {
		t.Errorf("got %+v, %v; want 1 lost", r, err)
	}
}

func TestABacklogThatLeaksHasNoDrainRate(t *testing.T) {
	h := newKeeper(t, Config{}, fasthttp.StatusOK)
	h.fill(t)
	h.deliver(0, <-h.kept)
	if _, err := h.release(t, 4); err == nil || !strings.Contains(err.Error(), "before the backlog was released") {
		t.Errorf("got %v", err)
	}
}

func TestAFillThatIsRefusedGivesUp(t *testing.T) {
	h := newKeeper(t, Config{Stall: time.Millisecond}, fasthttp.StatusServiceUnavailable)
	if err := h.trial.Fill(t.Context(), h.target, 1); err == nil || !strings.Contains(err.Error(), "no event was acknowledged") {
		t.Errorf("got %v", err)
	}
}
