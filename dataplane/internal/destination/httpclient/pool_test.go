package httpclient

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

func (p *pool) sizes() (idle, hosts, watches int, sweeping bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.idle.length, len(p.hosts), len(p.watches), p.sweeper != nil
}

// plainConn hides a connection's descriptor, and counts writes.
type plainConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c plainConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestSmallRequestIsOneWrite(t *testing.T) {
	w := newWorld(t)
	var writes atomic.Int32
	w.wrap = func(conn net.Conn) net.Conn { return plainConn{conn, &writes} }
	pki := newAuthority()
	plain, _ := w.recorder(emptyOK)
	for _, url := range []string{plain, w.tlsServer(pki.serverConfig(), describeClient)} {
		a := w.attempt(target.Config{URL: url, RootCAs: pki.pem})
		a.Request.Body = make([]byte, 8<<10)
		w.expect(a, success)
		writes.Store(0)
		if w.expect(a, success); writes.Load() != 1 {
			t.Errorf("%s: %d writes", url, writes.Load())
		}
	}
	w.expectDials(2)
}

func TestRequestIsNotRepeatedWhenAPooledConnectionDies(t *testing.T) {
	w := newWorld(t)
	url := w.rawReceiver(func(p *peer) {
		p.request()
		p.say(emptyOK)
		p.request()
	})
	a := w.attempt(target.Config{URL: url})
	a.Request.Method = []byte("GET")
	w.expect(a, success)
	w.expect(a, classConnection, "closed without an answer")
	w.expectDials(1)
}

func TestConnectionsAreSharedByValue(t *testing.T) {
	w := newWorld(t)
	url, _ := w.recorder(emptyOK)
	w.expect(w.attempt(target.Config{URL: url + "/a"}), success)
	w.expect(w.attempt(target.Config{URL: url + "/b", Headers: block("A: 1")}), success)
	w.expectDials(1)
	w.expect(w.attempt(target.Config{URL: url, Egress: w.policy(true, "127.0.0.1", "")}), success)
	w.expectDials(2)
}

func TestIdleCapIsGlobal(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.MaxIdleConns = 3 })
	closed := make(chan string, 10)
	url := w.rawReceiver(func(p *peer) {
		request := p.request()
		p.say(emptyOK)
		p.hang()
		closed <- request
	})
	for i := range 6 {
		host := fmt.Sprintf("host%d.test", i)
		w.name(host, "127.0.0.1")
		w.expect(w.attempt(target.Config{URL: named(url, host)}), success)
		if i >= 3 {
			expectText(t, receive(t, closed), []string{fmt.Sprintf("host%d.test", i-3)}, nil)
		}
	}
	if idle, hosts, _, _ := w.sender.pool.sizes(); idle != 3 || hosts != 3 {
		t.Errorf("%d idle connections to %d hosts", idle, hosts)
	}
	w.sender.Close()
	for range 3 {
		receive(t, closed)
	}
	w.expect(w.attempt(target.Config{URL: url}), classConnection, "aborted")
}

func TestSweeperLeavesNothingBehind(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.IdleTimeout = 20 * time.Millisecond })
	closed := make(chan struct{}, 2)
	url := w.rawReceiver(func(p *peer) {
		p.request()
		p.say(emptyOK)
		p.hang()
		closed <- struct{}{}
	})
	for range 2 { // The sweeper must start again after it has stopped.
		w.expect(w.attempt(target.Config{URL: url}), success)
		receive(t, closed)
		eventually(t, "the pool is empty", func() bool {
			idle, hosts, watches, sweeping := w.sender.pool.sizes()
			return idle+hosts+watches == 0 && !sweeping
		})
	}
}

func TestAbortSparesOtherContexts(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.MaxIdleConns = 4 })
	var attempts []*attempt.Attempt
	for _, answer := range []string{emptyOK, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"} {
		attempts = append(attempts, w.attempt(target.Config{URL: w.rawReceiver(func(p *peer) {
			for p.request() != "" {
				p.say(answer)
			}
		})}))
	}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for i := range 50 {
				w.expect(attempts[i%10/9], success)
			}
		})
		group.Go(func() {
			var result attempt.Result
			for range 20 {
				ctx, cancel := context.WithCancel(t.Context())
				go cancel()
				w.sender.Send(ctx, attempts[0], &result)
			}
		})
	}
	group.Wait()
}

func TestHangingCallsAreSmall(t *testing.T) {
	const calls, budgetBytes = 200, 32 << 10 // The budget includes the receiver's side.
	w := newWorld(t)
	arrived := make(chan struct{}, calls)
	a := w.attempt(target.Config{URL: w.rawReceiver(func(p *peer) {
		p.request()
		p.say(okLine + "Content-Length: 9\r\n\r\n")
		arrived <- struct{}{}
		<-t.Context().Done()
	})})
	a.Request.Body = make([]byte, 16<<10)
	liveBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the sync.Pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := liveBytes()
	var group sync.WaitGroup
	for range calls {
		group.Go(func() { w.sender.Send(t.Context(), a, &attempt.Result{}) })
		receive(t, arrived)
	}
	each := (liveBytes() - before) / calls
	if t.Logf("%d bytes for each call", each); each > budgetBytes {
		t.Errorf("that is over %d", budgetBytes)
	}
	w.sender.Close()
	group.Wait()
}

// usualAttempt has a receiver that allocates nothing, so that only the sender is measured.
func usualAttempt(w *world) *attempt.Attempt {
	answer := []byte(okLine + "Date: Fri, 15 Jan 2027 08:00:00 GMT\r\nContent-Type: text/plain\r\nSet-Cookie: a=b\r\nContent-Length: 2\r\n\r\nok")
	url := w.rawReceiver(func(p *peer) {
		for {
			if _, err := p.reader.ReadSlice(0); err != nil {
				return
			}
			_, _ = p.Write(answer)
		}
	})
	a := w.attempt(target.Config{URL: url + "/hook", Headers: block("Authorization: Bearer x"), ResponseLimit: target.DefaultResponseLimit})
	a.Request = event.Request{
		Method: []byte("POST"), Path: []byte("/sub"), Query: []byte("a=1"), Body: []byte(strings.Repeat("x", 1023) + "\x00"),
		Headers: block("User-Agent: provider/1.0", "Accept: */*", "Content-Type: application/json", "X-Provider-Delivery: 72d3162e-cc78-11e3"),
	}
	return a
}

func BenchmarkSend(b *testing.B) {
	w := newWorld(b)
	a := usualAttempt(w)
	var result attempt.Result
	b.ReportAllocs()
	for b.Loop() {
		if w.sender.Send(b.Context(), a, &result); !result.Succeeded() {
			b.Fatal(result.Message)
		}
	}
}

func BenchmarkNewTarget(b *testing.B) {
	config := target.Config{URL: "https://hooks.test/in", Secrets: []target.Secret{{Text: testSecret}}}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := target.New(config); err != nil {
			b.Fatal(err)
		}
	}
}
