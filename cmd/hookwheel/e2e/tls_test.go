package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
)

// startTLS starts a server with a self-signed certificate for 127.0.0.1, and
// writes the certificate and its key to files.
func startTLS(t *testing.T, handler http.HandlerFunc) (server *httptest.Server, certFile, keyFile string) {
	server = httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	key := must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))(t)
	return server, writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))),
		writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestDeliveryOverHTTPS(t *testing.T) {
	n := startNode(t)
	n.ok("project update --allow-http=false")
	server, certFile, _ := startTLS(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A short one fails the test.
		_, _ = io.WriteString(w, r.Host+" got "+string(body))
	})
	ingestURL := n.channel("in")
	n.ok("endpoint create out --channel in --retry-max-attempts 1 --url", server.URL)
	wantLines(t, n.ok("delivery attempt", n.awaitDelivery(n.send(ingestURL, "untrusted"), 1).GetId()), "error_class tls", "error .*certificate.*")

	n.ok("endpoint update out --tls-ca-file", certFile)
	wantLines(t, n.ok("delivery attempt", n.awaitDelivery(n.send(ingestURL, "trusted"), 1).GetId()),
		"status_code 200", `\| `+server.Listener.Addr().String()+" got trusted")
}

func TestCommandsTrustAPrivateCA(t *testing.T) {
	n := layOut(t, 1)[0]
	_, certFile, keyFile := startTLS(t, http.NotFound)
	n.Args = []string{"--control-tls-cert", certFile, "--control-tls-key", keyFile, "--data-tls-cert", certFile, "--data-tls-key", keyFile}
	if err := n.Start(); err != nil {
		t.Fatal(err)
	}
	secure := " --server https://" + n.ControlAddr + " --data-url https://" + n.DataAddr
	for _, words := range []string{"channel create in", "channel publish in --body x"} {
		eventually(t, func() error {
			if got := execute(t, n.command(words+secure, "--ca-file", certFile)); got.code != 0 {
				return errors.New(got.stderr)
			}
			return nil
		})
		n.fails(1, "for a private CA, set --ca-file", words+secure)
		n.fails(1, "cannot use the", words)
	}
	n.fails(1, "holds no PEM certificate", "channel list"+secure, "--ca-file", keyFile)
}
