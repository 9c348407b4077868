package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAnEventArrivesSignedAfterAFailedAttempt(t *testing.T) {
	const body, secret = `{"n":1}`, "a secret"
	var attempts atomic.Int64
	arrived := make(chan [2]string, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if attempts.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		got, _ := io.ReadAll(r.Body)
		arrived <- [2]string{string(got), r.Header.Get("Retryx-Signature")}
	}))
	defer receiver.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan struct{})
	go func() {
		defer close(served)
		defer listener.Close()
		if err := serve(ctx, config{receiverURL: receiver.URL, dir: t.TempDir(), secret: secret, fsync: true}, listener); err != nil {
			t.Error(err)
		}
	}()
	defer func() { cancel(); <-served }()

	response, err := http.Post("http://"+listener.Addr().String(), "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); string(answer) != `{"id":"1"}` {
		t.Fatalf("got %s %q", response.Status, answer)
	}
	got := <-arrived
	timestamp, _, _ := strings.Cut(strings.TrimPrefix(got[1], "t="), ",")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "." + body))
	if want := [2]string{body, fmt.Sprintf("t=%s,v1=%x", timestamp, mac.Sum(nil))}; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestOnlyLoopbackIsAllowed(t *testing.T) {
	for want, c := range map[string]config{
		"--listen": {listenAddr: ":80", receiverURL: "http://127.0.0.1:1/"},
		"--to":     {listenAddr: "127.0.0.1:1", receiverURL: "http://192.0.2.1:80/"},
	} {
		if err := c.check(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v; want %s refused", err, want)
		}
	}
}
