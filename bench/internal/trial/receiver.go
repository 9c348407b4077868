package trial

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/internal/loopback"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
)

const (
	// One system call moves a whole request of the usual sizes.
	bufferBytes = 16 << 10

	endpointPath = "/endpoints/"
)

// Receiver is an HTTP server on loopback that stands for numbered endpoints.
type Receiver struct {
	// Certificate is the PEM certificate to trust; empty for plain HTTP.
	Certificate []byte

	listener net.Listener
	baseURL  string
}

// Listen starts a receiver. The handler gets the endpoint's number, or -1 for a
// path that names none.
func Listen(addr string, https bool, handle func(endpoint int, ctx *fasthttp.RequestCtx)) (*Receiver, error) {
	if err := loopback.CheckAddr(addr); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	r := &Receiver{listener: listener, baseURL: "http://" + listener.Addr().String()}
	if https {
		if err := r.secure(); err != nil {
			r.Close()
			return nil, err
		}
	}
	server := &fasthttp.Server{
		Handler:        func(ctx *fasthttp.RequestCtx) { handle(endpointOf(ctx.RequestURI()), ctx) },
		ReadBufferSize: bufferBytes, MaxRequestBodySize: 2 * payload.MaxBytes,
		NoDefaultServerHeader: true, NoDefaultDate: true, NoDefaultContentType: true,
		Logger: log.New(io.Discard, "", 0), // Killed senders cut connections off all the time.
	}
	go func() { _ = server.Serve(r.listener) }() // It ends with Close; a failure shows as lost events.
	return r, nil
}

func endpointOf(path []byte) int {
	digits, found := bytes.CutPrefix(path, []byte(endpointPath))
	endpoint, err := fasthttp.ParseUint(digits)
	if !found || err != nil {
		return -1
	}
	return endpoint
}

func (r *Receiver) secure() error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		IPAddresses: []net.IP{r.listener.Addr().(*net.TCPAddr).IP},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return err
	}
	r.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	r.baseURL = "https://" + r.listener.Addr().String()
	r.listener = tls.NewListener(r.listener, &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
	})
	return nil
}

// URL is the address of the endpoint with that number.
func (r *Receiver) URL(endpoint int) string { return r.baseURL + endpointPath + strconv.Itoa(endpoint) }

// Close stops listening. Open connections end with their senders.
func (r *Receiver) Close() { _ = r.listener.Close() }
