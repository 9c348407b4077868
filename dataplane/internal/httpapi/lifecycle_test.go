package httpapi

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
)

func (f *fixture) shutDownInBackground() <-chan error {
	done := make(chan error, 1)
	go func() { done <- f.shutdown() }()
	f.await("the listener to close", func() bool {
		f.server.conns.mu.Lock()
		defer f.server.conns.mu.Unlock()
		return len(f.server.conns.listeners) == 0
	})
	return done
}

func (a answer) wantClose() answer {
	a.t.Helper()
	if !a.closes {
		a.t.Error("the answer has no Connection: close")
	}
	return a
}

func TestStopKeepAliveGoesOnServing(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	c := f.dial()
	if c.send(post(in("plain"), "x")).read().closes {
		t.Error("the connection was not kept alive at first")
	}
	f.server.StopKeepAlive()
	c.send(post(in("plain"), "x")).read().wantClose().accepted(200)
	c.wantEnd()
	f.do(post(in("plain"), "x")).wantClose().accepted(200)
}

func TestShutdownFinishesWhatIsUnderWay(t *testing.T) {
	t.Parallel()
	f := start(t, Config{DrainGrace: patience})
	entered, release := make(chan struct{}), make(chan struct{})
	f.store.intercept(func(s *accept.Submission) error {
		if string(s.Request.Body) == "held" {
			close(entered)
			<-release
		}
		return nil
	})
	upload := post(in("plain"), randomBody(100_000))
	fresh, uploading, idle, held := f.dial(), f.dial().send(upload[:50_000]), f.dial(), f.dial()
	idle.send(post(in("plain"), "x")).read().accepted(200)
	held.send(post(in("plain"), "held"))
	<-entered

	done := f.shutDownInBackground()
	uploading.send(upload[50_000:]).read().wantClose().accepted(200)
	idle.send(post(in("plain"), "x")).read().wantClose().accepted(200)
	fresh.send(post(in("plain"), "x")).read().wantClose().accepted(200)
	select {
	case err := <-done:
		t.Fatalf("Shutdown returned %v while the store held a request", err)
	default:
	}
	close(release)
	held.read().wantClose().accepted(200)
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestShutdownEndsIdleConnectionsSilently(t *testing.T) {
	t.Parallel()
	f := start(t, Config{DrainGrace: 20 * time.Millisecond})
	upload := post(in("plain"), randomBody(3<<20))
	fresh, used, uploading := f.dial(), f.dial(), f.dial().send(upload[:pastSmallTiers])
	used.send(post(in("plain"), "x")).read().accepted(200)
	f.awaitReserved(4 << 20)

	done := f.shutDownInBackground()
	fresh.wantEnd()
	used.wantEnd()
	// The grace is over, and does not apply to a request that has begun.
	uploading.send(upload[pastSmallTiers:]).read().accepted(200)
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestShutdownUnderLoadAnswersEveryRequest(t *testing.T) {
	t.Parallel()
	f := start(t, Config{DrainGrace: patience})
	var senders sync.WaitGroup
	answered := make([]int, 16)
	for i := range answered {
		c := f.dial()
		c.send(head("GET", "/healthz")).read()
		senders.Go(func() {
			defer c.Close()
			for closes := false; !closes; answered[i]++ {
				_, _ = io.WriteString(c, post(in("plain"), "x"))
				a, err := c.tryRead()
				if err != nil || a.status != 200 {
					t.Errorf("got %d and %v, want 200", a.status, err)
					return
				}
				closes = a.closes
			}
		})
	}
	if err := f.shutdown(); err != nil {
		t.Error(err)
	}
	senders.Wait()
	total := 0
	for _, count := range answered {
		total += count
	}
	if stored := len(f.store.take()); stored != total {
		t.Errorf("%d requests were answered and %d stored", total, stored)
	}
}

func TestShutdownGivesUpWithItsContext(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	c := f.dial().send(head("POST", in("plain"), length(3<<20)) + randomBody(pastSmallTiers))
	f.awaitReserved(4 << 20)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.server.Shutdown(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	if a, err := c.tryRead(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %d and %v, want the connection cut", a.status, err)
	}
	late := listen(t)
	if err := f.server.Serve(late); err != nil || late.Close() == nil {
		t.Errorf("Serve after Shutdown gave %v, want nil and a closed listener", err)
	}
}

func TestAnIdleConnectionIsClosedSilently(t *testing.T) {
	t.Parallel()
	c := start(t, Config{IdleTimeout: 50 * time.Millisecond}).dial()
	c.send(post(in("plain"), "x")).read().accepted(200)
	c.wantEnd()
}

// starvedListener runs out of descriptors once.
type starvedListener struct {
	net.Listener
	failed bool
}

func (l *starvedListener) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", syscall.EMFILE)}
	}
	return l.Listener.Accept()
}

func TestServingOutlastsALackOfDescriptors(t *testing.T) {
	t.Parallel()
	f := startOn(t, &starvedListener{Listener: listen(t)}, Config{})
	f.do(post(in("plain"), "x")).accepted(200)
	if !strings.Contains(f.log.String(), "too many open files") {
		t.Errorf("the log does not name the cause: %s", f.log)
	}
}

func TestServesTLS(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	f := startOn(t, tls.NewListener(listen(t), &tls.Config{Certificates: certified.TLS.Certificates}), Config{})
	for _, c := range []struct {
		channel string
		status  int
	}{{"plain", 200}, {"strict", 413}} {
		response, err := certified.Client().Post("https://"+f.address+in(c.channel), "text/plain", strings.NewReader(randomBody(100_000)))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != c.status {
			t.Errorf("got %d, want %d", response.StatusCode, c.status)
		}
	}
	wantText(t, "body", f.stored().Request.Body, randomBody(100_000))
}
