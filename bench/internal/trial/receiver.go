package trial

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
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
	certificate, err := gateway.NewCertificate(r.listener.Addr().(*net.TCPAddr).IP)
	if err != nil {
		return err
	}
	r.Certificate, r.baseURL = certificate.PEM, "https://"+r.listener.Addr().String()
	r.listener = tls.NewListener(r.listener, certificate.Server)
	return nil
}

// URL is the address of the endpoint with that number.
func (r *Receiver) URL(endpoint int) string { return r.baseURL + endpointPath + strconv.Itoa(endpoint) }

// Close stops listening. Open connections end with their senders.
func (r *Receiver) Close() { _ = r.listener.Close() }
