package httpclient

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	testSecret = "whsec_YSB0ZXN0IHNlY3JldCBvZiAzMCBieXRlcy4uLi4u"
	emptyOK    = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	success    = hookwheelv1.ErrorClass_ERROR_CLASS_UNSPECIFIED
	// patience is how long a test waits for what should happen at once.
	patience = 30 * time.Second
)

// world is a Sender and all that it can reach. Names resolve from a table, and the dialer
// connects only to the listeners that the test has made; every other address is just recorded.
type world struct {
	t      testing.TB
	sender *Sender
	guard  *egress.Guard
	// ahead is how far the sender's clock is ahead of the real one.
	ahead atomic.Int64

	mu        sync.Mutex
	listeners map[netip.AddrPort]bool
	names     map[string][]netip.Addr
	lookups   int
	dialled   []netip.AddrPort
	wrap      func(net.Conn) net.Conn
}

func newWorld(t testing.TB, options ...func(*Config)) *world {
	w := &world{t: t, guard: egress.NewGuard(), listeners: map[netip.AddrPort]bool{}, names: map[string][]netip.Addr{}}
	config := Config{
		Now:   func() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())) },
		Guard: w.guard, Resolver: w, Dial: w.dial, IdleTimeout: time.Hour,
	}
	for _, option := range options {
		option(&config)
	}
	w.sender = New(config)
	t.Cleanup(w.sender.Close)
	return w
}

func (w *world) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookups++
	if addrs := w.names[host]; addrs != nil {
		return addrs, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, Server: "stub-server"}
}

func (w *world) name(host string, addrs ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.names[host] = nil
	for _, addr := range addrs {
		w.names[host] = append(w.names[host], netip.MustParseAddr(addr))
	}
}

func (w *world) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	w.mu.Lock()
	w.dialled = append(w.dialled, addr)
	ours, wrap := w.listeners[addr], w.wrap
	w.mu.Unlock()
	if !ours {
		return nil, errors.New("refused by the stub dialer")
	}
	conn, err := dialTCP(ctx, addr)
	if err == nil && wrap != nil {
		conn = wrap(conn)
	}
	return conn, err
}

func (w *world) dials() []netip.AddrPort {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.dialled)
}

func (w *world) expectDials(want int) {
	w.t.Helper()
	if got := w.dials(); len(got) != want {
		w.t.Errorf("dialled %v, want %d connections", got, want)
	}
}

func (w *world) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { listener.Close() })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners[netip.MustParseAddrPort(listener.Addr().String())] = true
	return listener
}

// peer is the far end of a connection to a raw receiver.
type peer struct {
	net.Conn
	reader *bufio.Reader
}

// request returns the next request's exact bytes, or "" once the connection has ended.
func (p *peer) request() string {
	var raw bytes.Buffer
	request, err := http.ReadRequest(bufio.NewReader(io.TeeReader(p.reader, &raw)))
	if err != nil {
		return ""
	}
	_, _ = io.Copy(io.Discard, request.Body)
	return raw.String()
}

func (p *peer) say(text string) { _, _ = io.WriteString(p, text) }

// hang returns when the sender hangs up.
func (p *peer) hang() { _, _ = io.Copy(io.Discard, p.reader) }

func serve(listener net.Listener, handle func(*peer)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			handle(&peer{conn, bufio.NewReader(conn)})
		}()
	}
}

// rawReceiver runs handle on each connection, and returns its URL.
func (w *world) rawReceiver(handle func(*peer)) string {
	listener := w.listen()
	go serve(listener, handle)
	return "http://" + listener.Addr().String()
}

// recorder gives the same answer to every request, and passes the requests on.
func (w *world) recorder(answer string) (string, <-chan string) {
	requests := make(chan string, 100)
	return w.rawReceiver(func(p *peer) {
		for request := p.request(); request != ""; request = p.request() {
			requests <- request
			p.say(answer)
		}
	}), requests
}

func (w *world) unstartedServer(handle http.HandlerFunc) *httptest.Server {
	server := &httptest.Server{Listener: w.listen(), Config: &http.Server{Handler: handle, ErrorLog: log.New(io.Discard, "", 0)}}
	w.t.Cleanup(server.Close)
	return server
}

func (w *world) server(handle http.HandlerFunc) string {
	server := w.unstartedServer(handle)
	server.Start()
	return server.URL
}

func (w *world) policy(allowHTTP bool, networks, proxyURL string) *egress.Policy {
	policy, err := egress.NewPolicy(allowHTTP, strings.Fields(networks), nil, proxyURL)
	if err != nil {
		w.t.Fatal(err)
	}
	return policy
}

// attempt returns one for the configuration, which by default may call loopback and has a secret.
func (w *world) attempt(config target.Config) *attempt.Attempt {
	w.t.Helper()
	if config.Egress == nil {
		config.Egress = w.policy(true, "127.0.0.0/8", "")
	}
	if config.Secrets == nil {
		config.Secrets = []target.Secret{{Text: testSecret}}
	}
	compiled, err := target.New(config)
	if err != nil {
		w.t.Fatal(err)
	}
	return &attempt.Attempt{
		Target: compiled, Request: event.Request{Body: []byte(`{"n":1}`)},
		EventID: []byte("evt_1"), DeliveryID: []byte("dlv_1"), Number: 1, Timeout: patience,
	}
}

// expect sends the attempt, and checks its class and that its message mentions each text.
func (w *world) expect(a *attempt.Attempt, class hookwheelv1.ErrorClass, mentions ...string) *attempt.Result {
	w.t.Helper()
	var result attempt.Result
	w.sender.Send(w.t.Context(), a, &result)
	if result.Class != class || (result.Message == "") != result.Succeeded() {
		w.t.Errorf("got %v with status %d and %q, want %v", result.Class, result.Status, result.Message, class)
	}
	expectText(w.t, result.Message, mentions, nil)
	// Every credential in these tests has this in it.
	expectText(w.t, result.URL+result.Message+string(result.SentHeaders)+string(result.ResponseHeaders), nil, []string{"hunter2"})
	return &result
}

func expectText(t testing.TB, text string, present, absent []string) {
	t.Helper()
	for _, part := range present {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.2000q", part, text)
		}
	}
	for _, part := range absent {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in %.2000q", part, text)
		}
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// named puts a host name in place of a test URL's address.
func named(url, host string) string { return strings.Replace(url, "127.0.0.1", host, 1) }

func block(lines ...string) []byte { return []byte(strings.Join(lines, crlf) + crlf) }
