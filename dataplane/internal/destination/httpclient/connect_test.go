package httpclient

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

func TestRefusedDestinationsAreNeverDialled(t *testing.T) {
	w := newWorld(t)
	w.name("private.test", "10.0.0.1", "::ffff:192.168.0.1")
	for url, mention := range map[string]string{
		"http://public.test":       "allow_http",
		"https://127.0.0.1":        "loopback",
		"https://[64:ff9b::a00:1]": "private",
		"https://private.test":     "allow_hosts",
		"https://169.254.169.254":  "metadata",
	} {
		w.expect(w.attempt(target.Config{URL: url, Egress: w.policy(false, "", "")}), classEgressDenied, mention)
	}
	w.expectDials(0)
}

func TestEachPermittedAddressIsTriedAfterOneLookup(t *testing.T) {
	w := newWorld(t)
	url, _ := w.recorder(emptyOK)
	port := url[strings.LastIndexByte(url, ':'):]
	w.name("hooks.test", "10.0.0.1", "192.0.2.1", "192.168.0.1", "::ffff:127.0.0.1", "192.0.2.2")
	a := w.attempt(target.Config{URL: named(url, "hooks.test"), Egress: w.policy(true, "127.0.0.1 192.0.2.0/24", "")})
	w.expect(a, success)
	w.expect(a, success)
	if got := fmt.Sprint(w.dials()); got != "[192.0.2.1"+port+" 127.0.0.1"+port+"]" || w.lookups != 1 {
		t.Errorf("%d look-ups, and dialled %s", w.lookups, got)
	}
}

func TestSilentAddressLeavesTimeForTheNext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var shares []time.Duration
	_, err := inTurn(ctx, make([]netip.AddrPort, 3), func(ctx context.Context, _ netip.AddrPort) (*conn, error) {
		deadline, _ := ctx.Deadline()
		shares = append(shares, time.Until(deadline).Round(10*time.Minute))
		return nil, io.EOF
	})
	if got := fmt.Sprint(shares); err == nil || got != "[20m0s 30m0s 1h0m0s]" {
		t.Errorf("shares %s, error %v", got, err)
	}
}

func TestEachNewConnectionResolvesAndIsJudgedAnew(t *testing.T) {
	w := newWorld(t)
	url, _ := w.recorder(okLine + "Connection: close\r\nContent-Length: 0\r\n\r\n")
	a := w.attempt(target.Config{URL: named(url, "hooks.test")})
	expectText(t, w.expect(a, classDNS, "hooks.test", "no such host").Message, nil, []string{"stub-server"})
	w.name("hooks.test", "127.0.0.1")
	w.expect(a, success)
	w.name("hooks.test", "10.0.0.1")
	w.expect(a, classEgressDenied, "10.0.0.1")
	w.expectDials(1)
	w.name("hooks.test", "127.0.0.2") // The stub dialer refuses it.
	w.expect(a, classConnection, "connecting to hooks.test")
}

func TestPooledConnectionIsJudgedAgain(t *testing.T) {
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	w.name("hooks.test", "127.0.0.1")
	byName, byAddress := w.attempt(target.Config{URL: named(url, "hooks.test")}), w.attempt(target.Config{URL: url})
	w.expect(byName, success)
	w.expect(byAddress, success)

	w.expect(w.attempt(target.Config{URL: named(url, "hooks.test"), Egress: w.policy(true, "", "")}), classEgressDenied, "loopback")
	if err := w.guard.SetOwnAddresses(t.Context(), w, strings.TrimPrefix(url, "http://")); err != nil {
		t.Fatal(err)
	}
	w.expect(byName, classEgressDenied, "own control or cluster port")
	w.expect(byAddress, classEgressDenied, "own control or cluster port")
	if len(requests) != 2 {
		t.Errorf("%d requests arrived", len(requests))
	}
}

func TestProxy(t *testing.T) {
	w, pki := newWorld(t), newAuthority()
	w.name("hooks.test", "192.0.2.2", "192.0.2.1")
	w.name("private.test", "10.0.0.1")
	plain, _ := w.recorder(emptyOK)
	secure := w.tlsServer(pki.serverConfig(), describeClient)
	// The proxy pretends that two of the test's own receivers are at a public address.
	behind := map[string]string{"192.0.2.1:80": strings.TrimPrefix(plain, "http://"), "192.0.2.1:443": strings.TrimPrefix(secure, "https://")}
	connects := make(chan string, 20)
	proxy := w.rawReceiver(func(p *peer) {
		request := p.request()
		connects <- request
		receiver, known := behind[strings.Fields(request)[1]]
		if !strings.Contains(request, "Proxy-Authorization: Basic dTpodW50ZXIy\r\n") {
			p.say("HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
		} else if !known {
			p.say("HTTP/1.1 502 Unreachable\r\nContent-Length: 0\r\n\r\n")
		} else if far, err := net.Dial("tcp", receiver); err == nil {
			defer far.Close()
			p.say("HTTP/1.1 200 Connection established\r\n\r\n")
			go func() { _, _ = io.Copy(p, far) }()
			_, _ = io.Copy(far, p.reader)
		}
	})
	policy := w.policy(true, "192.0.2.0/24", strings.Replace(proxy, "//", "//u:hunter2@", 1))

	a := w.attempt(target.Config{URL: "https://hooks.test", Egress: policy, RootCAs: pki.pem, ResponseLimit: 100})
	for range 2 {
		expectText(t, string(w.expect(a, success).ResponseBody), []string{"name=hooks.test"}, nil)
	}
	result := w.expect(w.attempt(target.Config{URL: "http://hooks.test", Egress: policy}), success)
	expectText(t, string(result.SentHeaders), []string{"Host: hooks.test\r\n"}, []string{"Proxy"})
	for _, addr := range []string{"192.0.2.2:443", "192.0.2.1:443", "192.0.2.2:80", "192.0.2.1:80"} {
		expectText(t, receive(t, connects), []string{"CONNECT " + addr + " HTTP/1.1\r\nHost: " + addr + crlf}, []string{"hooks.test"})
	}

	w.expect(w.attempt(target.Config{URL: "https://private.test", Egress: policy}), classEgressDenied)
	w.expectDials(4)
	if result := w.expect(w.attempt(target.Config{URL: "https://hooks.test", Egress: w.policy(false, "192.0.2.0/24", proxy)}), classProxy, "407"); result.Status != 0 {
		t.Errorf("the proxy's status %d was taken for the recipient's", result.Status)
	}
	// A proxy's own certificate is judged by the system's roots, not by an endpoint's.
	w.expect(w.attempt(target.Config{URL: "https://hooks.test", Egress: w.policy(false, "192.0.2.0/24", secure), RootCAs: pki.pem}), classProxy, "certificate")
	for _, addr := range w.dials() {
		if !addr.Addr().IsLoopback() {
			t.Errorf("%s was dialled directly", addr)
		}
	}
}
