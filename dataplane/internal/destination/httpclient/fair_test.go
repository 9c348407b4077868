package httpclient

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

func TestHandshakeComputesInTurnAndStallsWithoutOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sender := New(Config{})
		defer sender.Close()
		sender.handshakes = fair.NewWorkers(1)
		other, _ := sender.handshakes.Begin(t.Context(), sched.Owner{})
		url, err := target.ParseURL("https://stalls.test/")
		if err != nil {
			t.Fatal(err)
		}
		ours, theirs := net.Pipe()
		route := target.Route{URL: url}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() {
			_ = (&call{sender: sender, deadline: time.Now().Add(time.Hour)}).secure(ctx, newConn(ours, netip.Addr{}), route, route.Key())
		}()
		expect := func(when string, used, waiting int) {
			t.Helper()
			synctest.Wait()
			if status := sender.HandshakeStatus(); status.Used != used || status.Waiting != waiting {
				t.Errorf("%s: status is %+v", when, status)
			}
		}
		expect("at the start", 1, 1)
		other.End()
		expect("while the recipient does not read", 0, 0)
		_, _ = theirs.Read(make([]byte, 1<<16))
		expect("while it does not answer", 0, 0)
		other, _ = sender.handshakes.Begin(t.Context(), sched.Owner{})
		_, _ = theirs.Write([]byte{22})
		expect("once it answers", 1, 1)
		other.End()
		expect("while the rest is missing", 0, 0)
	})
}

func TestIdleConnectionsGiveWayWithinTheProjectThatHasMost(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.MaxIdleConns = 3 })
	url, _ := w.recorder(emptyOK)
	send := func(project byte, host string) {
		w.name(host, "127.0.0.1")
		policy := w.policy(true, "127.0.0.1", "").ForProject([16]byte{project})
		w.expect(w.attempt(target.Config{URL: named(url, host), Egress: policy}), success)
	}
	send(1, "quiet.test")
	for n := range 6 {
		send(2, fmt.Sprintf("loud%d.test", n))
	}
	send(1, "quiet.test")
	w.expectDials(7)
}

func TestWaitForAHandshakeTurnIsNotTheRecipientsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout, wait = time.Second, time.Minute
		sender := New(Config{})
		defer sender.Close()
		sender.handshakes = fair.NewWorkers(1)
		other, _ := sender.handshakes.Begin(t.Context(), sched.Owner{})
		time.AfterFunc(wait, other.End)
		url, err := target.ParseURL("https://stalls.test/")
		if err != nil {
			t.Fatal(err)
		}
		ours, _ := net.Pipe()
		route, began := target.Route{URL: url}, time.Now()
		c := &call{sender: sender, deadline: began.Add(timeout)}
		err = c.secure(t.Context(), newConn(ours, netip.Addr{}), route, route.Key())
		if took := time.Since(began); err == nil || !c.expired() || took != wait+timeout || c.queued != wait {
			t.Errorf("a silent recipient gave %v after %v", err, took)
		}
	})
}
