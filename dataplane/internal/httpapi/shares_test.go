package httpapi

import (
	"sync"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
)

func TestIdleConnectionsGiveWayToThoseWithARequest(t *testing.T) {
	t.Parallel()
	f := start(t, Config{MaxConnections: 16})
	upload := post(in("plain"), randomBody(3<<20))
	known, uploading := f.dial(), f.dial().send(upload[:pastSmallTiers])
	known.send(post(in("plain"), "x")).read().accepted(200)
	f.awaitReserved(4 << 20)
	halfway := f.dial().send("POST / HTTP/1.1\r\nHost: te")
	f.await("the headers to begin", func() bool {
		f.server.conns.mu.Lock()
		defer f.server.conns.mu.Unlock()
		active := 0
		for c := range f.server.conns.open {
			if idle, _ := c.state(); !idle {
				active++
			}
		}
		return active == 2
	})
	idle := make([]*client, 100)
	for i := range idle {
		idle[i] = f.dial()
	}

	if a := f.do(head("GET", "/healthz")); a.status != 200 {
		t.Errorf("the health check got %d", a.status)
	}
	f.do(post(in("plain"), "x")).accepted(200)
	known.send(post(in("plain"), "x")).read().accepted(200)
	uploading.send(upload[pastSmallTiers:]).read().accepted(200)
	halfway.read().refused(503, "gave way")
	for _, c := range idle[:80] {
		c.wantEnd()
	}
	if status := f.server.ConnectionStatus(); status.Used > status.Capacity || status.Refused < 80 {
		t.Errorf("the status is %+v", status)
	}
}

func TestAChannelPastItsShareOfConnectionsIsRefusedAndNoOtherIs(t *testing.T) {
	t.Parallel()
	const share = 62 // Of 64: it leaves a 32nd for other channels, and as much for other projects.
	f := start(t, Config{MaxConnections: 64})
	var entered sync.WaitGroup
	release := make(chan struct{})
	f.store.intercept(func(s *accept.Submission) error {
		if string(s.Request.Body) == "held" {
			entered.Done()
			<-release
		}
		return nil
	})
	held := make([]*client, share)
	for i := range held {
		entered.Add(1)
		held[i] = f.dial().send(post(in("plain"), "held"))
	}
	entered.Wait()

	surplus := f.dial()
	if a := surplus.send(post(in("plain"), "x")).read(); a.closes {
		t.Error("a refused sender must connect again")
	} else {
		a.refused(503, "share of this node's connections")
	}
	if a := surplus.send(head("GET", "/readyz")).read(); a.status != 200 {
		t.Errorf("the health check got %d", a.status)
	}
	surplus.send(post(in("strict"), "x")).read().accepted(200)
	close(release)
	for _, c := range held {
		c.read().accepted(200)
	}
}

func TestAnnouncingALengthReservesLittle(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	for range 20 {
		f.dial().send(head("POST", in("plain"), length(maxBodyBytes)) + randomBody(10_000))
	}
	f.await("16 KiB for each upload", func() bool { return f.server.BufferStatus().Used == 20*16<<10 })
}

func TestAStalledUploadGivesWayEvenToItsOwnChannel(t *testing.T) {
	t.Parallel()
	f := start(t, Config{BufferBytes: 10 << 20, BufferWait: patience})
	upload := post(in("plain"), randomBody(4<<20))
	stalled := f.dial().send(upload[:pastSmallTiers])
	f.awaitReserved(4 << 20)
	for _, size := range []int{10, 100_000, 1 << 20} {
		f.do(post(in("plain"), randomBody(size))).accepted(200)
		f.do(postChunked(in("plain"), randomBody(size), 4096)).accepted(200)
	}
	if refused := f.server.BufferStatus().Refused; refused > 0 {
		t.Fatalf("%d uploads gave way to smaller ones", refused)
	}
	f.do(upload).accepted(200)
	stalled.read().refused(503, "gave way").wantClose()
}

// keepMoving sends an upload faster than minUploadRate until stop is closed, and then sends the rest.
func keepMoving(c *client, upload string, stop <-chan struct{}) {
	const step = 2 << 10
	for sent := pastSmallTiers; ; sent += step {
		select {
		case <-stop:
			_, _ = c.Write([]byte(upload[sent:]))
			return
		case <-time.After(10 * time.Millisecond):
			_, _ = c.Write([]byte(upload[sent : sent+step]))
		}
	}
}

func TestAMovingUploadGivesWayOnlyIfItsOwnerHasMoreThanItsShare(t *testing.T) {
	t.Parallel()
	f := start(t, Config{BufferBytes: 36 << 20, BufferWait: time.Second})
	upload, other := post(in("plain"), randomBody(8<<20-1000)), post(in("theirs"), randomBody(8<<20-1000))
	stop, moving := make(chan struct{}), make([]*client, 2)
	var senders sync.WaitGroup
	for i := range moving {
		moving[i] = f.dial().send(upload[:pastSmallTiers])
		f.awaitReserved((i + 1) * 8 << 20)
		senders.Go(func() { keepMoving(moving[i], upload, stop) })
	}

	f.do(upload).refused(503, "buffers")
	f.do(other).accepted(200)
	close(stop)
	senders.Wait()
	moving[0].read().accepted(200)
	moving[1].read().refused(503, "gave way")
}

func TestAFloodOfRefusalsIsPacedAndOthersAreNot(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	var stranger admission
	for taken := true; taken; {
		_, taken = f.server.refusals.TryAcquire(stranger.owner(), 1)
	}
	f.do(head("PUT", in("strict"), length(101))+randomBody(101)).refused(413, "limit")
	if paced := f.server.RefusalStatus().Refused; paced != 0 {
		t.Errorf("%d refusals of a known channel waited", paced)
	}
	f.do(post(in("nobody"), "x")).refused(404, "token")
	if paced := f.server.RefusalStatus().Refused; paced != 1 {
		t.Errorf("%d refusals of strangers waited in vain, want 1", paced)
	}
}
