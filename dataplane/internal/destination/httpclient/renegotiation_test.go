package httpclient

import (
	"bufio"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// opensslServer is a TLS 1.2 server that the test drives by hand, because Go's cannot renegotiate.
// It prints what it receives, sends what it is given, and takes the line "R" as an order to
// renegotiate and ask for a client certificate.
type opensslServer struct {
	t      *testing.T
	url    string
	input  io.Writer
	output chan string
}

func startOpenSSL(t *testing.T, w *world, pki *authority) *opensslServer {
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("openssl is not installed")
	}
	certificate, key := pki.issue("hooks.test")
	arguments := []string{"s_server", "-accept", "127.0.0.1:0", "-tls1_2", "-state"}
	for flag, content := range map[string][]byte{"-cert": certificate, "-key": key, "-CAfile": pki.pem} {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		arguments = append(arguments, flag, path)
	}
	command := exec.CommandContext(t.Context(), "openssl", arguments...)
	s := &opensslServer{t: t, input: must(command.StdinPipe()), output: make(chan string, 1000)}
	lines := bufio.NewScanner(must(command.StdoutPipe()))
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() })
	go func() {
		for lines.Scan() {
			s.output <- lines.Text()
		}
	}()
	address := strings.TrimPrefix(s.await("ACCEPT "), "ACCEPT ")
	s.url, w.listeners[netip.MustParseAddrPort(address)] = "https://"+address, true
	return s
}

// await returns the next line of output that has the text.
func (s *opensslServer) await(text string) string {
	s.t.Helper()
	for {
		if line := receive(s.t, s.output); strings.Contains(line, text) {
			return line
		}
	}
}

func (s *opensslServer) say(text string) { must(io.WriteString(s.input, text)) }

// serve sends the attempt, and runs beforeAnswer once the whole request has arrived.
func (s *opensslServer) serve(w *world, a *attempt.Attempt, path string, beforeAnswer func()) {
	s.t.Helper()
	a.Request.Path, a.Request.Body = []byte(path), []byte("the body\n")
	class := make(chan hookwheelv1.ErrorClass, 1)
	go func() {
		var result attempt.Result
		w.sender.Send(s.t.Context(), a, &result)
		class <- result.Class
	}()
	s.await("POST " + path)
	s.await("the body")
	beforeAnswer()
	s.say(emptyOK)
	if got := receive(s.t, class); got != success {
		s.t.Fatalf("%s: got %v", path, got)
	}
}

func TestClientCertificateByRenegotiation(t *testing.T) {
	w, pki := newWorld(t), newAuthority()
	server := startOpenSSL(t, w, pki)
	config := target.Config{URL: server.url, RootCAs: pki.pem}
	config.ClientCertificate, config.ClientKey = pki.issue("alice")
	a := w.attempt(config)

	server.serve(w, a, "/open", func() {})
	server.serve(w, a, "/guarded", func() {
		server.say("R\n")
		server.await("alice")
		server.await("write finished")
	})
	server.serve(w, a, "/again", func() {
		server.say("R\n")
		server.await("write finished")
	})
	w.expectDials(1)
}

func TestRenegotiationWhileIdleCostsNoAttempt(t *testing.T) {
	w, pki := newWorld(t), newAuthority()
	server := startOpenSSL(t, w, pki)
	a := w.attempt(target.Config{URL: server.url, RootCAs: pki.pem})
	server.serve(w, a, "/first", func() {})
	server.say("R\n")
	server.await("write hello request")
	server.serve(w, a, "/second", func() {})
}
