// Command jetstream is a webhook gateway made of NATS JetStream and as little else as it takes.
// `bench targets` measures Hookwheel against it. It has a module of its own, so that Hookwheel
// does not depend on NATS.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

// gcPercent trades memory for speed, as an operator who wants throughput would.
const gcPercent = 400

// config has the command's flags.
type config struct {
	listenAddr, receiverURL, dir, secret string
	fsync                                bool
}

func main() {
	var c config
	flag.StringVar(&c.listenAddr, "listen", "", "loopback address to listen on")
	flag.StringVar(&c.receiverURL, "to", "", "loopback URL to deliver to")
	flag.StringVar(&c.dir, "dir", "", "directory for the stream")
	flag.StringVar(&c.secret, "secret", "", "text to sign deliveries with")
	flag.BoolVar(&c.fsync, "fsync", false, "fsync before each acknowledgement")
	flag.Parse()
	debug.SetGCPercent(gcPercent)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, c)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "jetstream:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c config) error {
	if err := c.check(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.listenAddr)
	if err != nil {
		return err
	}
	defer listener.Close()
	return serve(ctx, c, listener)
}

func (c config) check() error {
	receiver, err := url.Parse(c.receiverURL)
	switch {
	case !isLoopback(c.listenAddr):
		return fmt.Errorf("--listen: %q is not a loopback address and port", c.listenAddr)
	case err != nil || receiver.Scheme != "http" || !isLoopback(receiver.Host):
		return fmt.Errorf("--to: %q is not an http:// URL with a loopback address and port", c.receiverURL)
	case c.dir == "" || c.secret == "":
		return errors.New("--dir and --secret are required")
	default:
		return nil
	}
}

func isLoopback(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	return err == nil && parsed.Addr().IsLoopback()
}
