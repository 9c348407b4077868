// Package relay is the baseline that Hookwheel is measured against: a proxy
// that stores nothing, signs nothing and never retries. It is not for use
// outside Hookwheel.
package relay

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/internal/loopback"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
)

const (
	// One system call moves a whole request of the usual sizes.
	bufferBytes    = 16 << 10
	maxConnections = 1 << 14
	timeout        = 30 * time.Second
)

// Config says where the relay listens and forwards to, both on loopback.
type Config struct {
	ListenAddr  string
	ReceiverURL string
	// CAFile holds the PEM certificate to trust for an HTTPS receiver.
	CAFile string
}

// Serve relays until ctx ends. Each request goes on with its headers
// and body over a kept-alive connection, and is answered by the receiver's answer.
func Serve(ctx context.Context, config Config) error {
	if err := loopback.CheckAddr(config.ListenAddr); err != nil {
		return err
	}
	handler, err := newHandler(config)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", config.ListenAddr)
	if err != nil {
		return err
	}
	server := &fasthttp.Server{
		Handler: handler, ReadBufferSize: bufferBytes, MaxRequestBodySize: payload.MaxBytes,
		NoDefaultServerHeader: true, NoDefaultDate: true,
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	return server.Serve(listener)
}

func newHandler(config Config) (fasthttp.RequestHandler, error) {
	receiver, err := loopback.ParseURL(config.ReceiverURL)
	if err != nil {
		return nil, err
	}
	client := &fasthttp.HostClient{
		Addr: receiver.Host, DialDualStack: true, IsTLS: receiver.Scheme == "https",
		MaxConns: maxConnections, MaxIdemponentCallAttempts: 1, WriteBufferSize: bufferBytes,
		ReadTimeout: timeout, WriteTimeout: timeout, NoDefaultUserAgentHeader: true,
	}
	if config.CAFile != "" {
		if client.TLSConfig, err = trust(config.CAFile); err != nil {
			return nil, err
		}
	}
	return func(ctx *fasthttp.RequestCtx) {
		if ctx.IsGet() {
			return // A readiness probe.
		}
		ctx.Request.SetRequestURI(config.ReceiverURL)
		if err := client.Do(&ctx.Request, &ctx.Response); err != nil {
			ctx.Error(err.Error(), fasthttp.StatusBadGateway)
		}
	}, nil
}

func trust(caFile string) (*tls.Config, error) {
	certificate, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(certificate) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}
