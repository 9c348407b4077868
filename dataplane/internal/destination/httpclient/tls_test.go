package httpclient

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

// authority is a private CA.
type authority struct {
	pem         []byte
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newAuthority() *authority {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &authority{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), must(x509.ParseCertificate(der)), key}
}

func (a *authority) issue(name string) (certificatePEM, keyPEM []byte) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

// serverConfig serves hooks.test and 127.0.0.1, and verifies a client certificate if one is given.
func (a *authority) serverConfig() *tls.Config {
	clients := x509.NewCertPool()
	clients.AddCert(a.certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair(a.issue("hooks.test")))},
		ClientCAs:    clients, ClientAuth: tls.VerifyClientCertIfGiven,
	}
}

func (w *world) tlsServer(config *tls.Config, handle http.HandlerFunc) string {
	server := w.unstartedServer(handle)
	server.TLS = config
	server.StartTLS()
	return server.URL
}

// describeClient answers with what the handshake told the server.
func describeClient(response http.ResponseWriter, request *http.Request) {
	client := "nobody"
	if chain := request.TLS.PeerCertificates; len(chain) > 0 {
		client = chain[0].Subject.CommonName
	}
	fmt.Fprintf(response, "client=%s name=%s resumed=%t", client, request.TLS.ServerName, request.TLS.DidResume)
}

func TestHTTPS(t *testing.T) {
	w, pki := newWorld(t), newAuthority()
	w.name("hooks.test", "127.0.0.1")
	w.name("other.test", "127.0.0.1")
	url := w.tlsServer(pki.serverConfig(), describeClient)
	trusting := w.attempt(target.Config{URL: named(url, "hooks.test"), RootCAs: pki.pem, ResponseLimit: 100})
	for range 3 {
		expectText(t, string(w.expect(trusting, success).ResponseBody), []string{"name=hooks.test"}, nil)
	}
	w.expectDials(1)

	// Neither the open connection nor its session vouches for the server to anyone else.
	w.expect(w.attempt(target.Config{URL: named(url, "hooks.test")}), classTLS, "certificate")
	w.expect(w.attempt(target.Config{URL: named(url, "hooks.test"), RootCAs: newAuthority().pem}), classTLS, "certificate")
	w.expect(w.attempt(target.Config{URL: named(url, "other.test"), RootCAs: pki.pem}), classTLS, "other.test")
	plain := w.rawReceiver(func(p *peer) { p.say(emptyOK); p.hang() })
	w.expect(w.attempt(target.Config{URL: strings.Replace(plain, "http", "https", 1)}), classTLS)
}

func TestSessionsResumeOnlyForTheSameCertificate(t *testing.T) {
	w, pki := newWorld(t), newAuthority()
	url := w.tlsServer(pki.serverConfig(), func(response http.ResponseWriter, request *http.Request) {
		response.Header().Set("Connection", "close")
		describeClient(response, request)
	})
	for _, client := range []string{"alice", "nobody", "bob"} {
		config := target.Config{URL: url, RootCAs: pki.pem, ResponseLimit: 100}
		if client != "nobody" {
			config.ClientCertificate, config.ClientKey = pki.issue(client)
		}
		for _, resumed := range []string{"resumed=false", "resumed=true"} {
			expectText(t, string(w.expect(w.attempt(config), success).ResponseBody), []string{"client=" + client, resumed}, nil)
		}
	}
}

func TestRequiredClientCertificate(t *testing.T) {
	w, pki := newWorld(t), newAuthority()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		server := pki.serverConfig()
		server.ClientAuth, server.MaxVersion = tls.RequireAndVerifyClientCert, version
		config := target.Config{URL: w.tlsServer(server, describeClient), RootCAs: pki.pem}
		anonymous := w.attempt(config)
		config.ClientCertificate, config.ClientKey = pki.issue("alice")
		w.expect(w.attempt(config), success)
		w.expect(anonymous, classTLS)
	}
}
