package httpapi

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	acceptRetryDelay = 50 * time.Millisecond
	// turnAwayGap leaves the processors to the admitted connections. A refusal costs
	// as much as an event, and its sender comes straight back.
	turnAwayGap = 12 * time.Millisecond
	// acceptLull is the time without a new connection after which a
	// listener's queue is taken to be empty.
	acceptLull = 20 * time.Millisecond
)

// connections tracks what Shutdown must end. fasthttp's own shutdown closes
// idle connections at once, which loses a request that is on its way.
type connections struct {
	mu         sync.Mutex
	listeners  []net.Listener
	open       map[*conn]struct{}
	lastAccept time.Time
	draining   bool
	// running counts accept loops and connections.
	running sync.WaitGroup
}

// Serve answers connections from listener, and returns nil once Shutdown has
// closed it.
func (s *Server) Serve(listener net.Listener) error {
	if !s.conns.addListener(listener) {
		return listener.Close()
	}
	defer s.conns.running.Done()
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			c := &conn{Conn: socket, config: &s.config, idle: true}
			isSurplus := s.conns.add(c) > s.config.MaxConnections
			go s.serveConn(c, isSurplus)
			if isSurplus && !s.keepAliveStopped.Load() { // A shutdown must empty the queue in time.
				time.Sleep(turnAwayGap / time.Duration(runtime.GOMAXPROCS(0)))
			}
		case errors.Is(err, net.ErrClosed):
			return nil
		case isShortage(err):
			s.warn("cannot accept connections for now", err)
			time.Sleep(acceptRetryDelay)
		default:
			return err
		}
	}
}

// isShortage reports whether err will pass once other connections close.
func isShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.ENOBUFS) || errors.Is(err, syscall.ENOMEM)
}

func (s *Server) serveConn(c *conn, isSurplus bool) {
	defer s.conns.remove(c)
	// A TLS handshake writes from within Read.
	_ = c.SetWriteDeadline(time.Now().Add(s.config.ReadTimeout))
	if isSurplus {
		s.turnAway(c)
		return
	}
	// The client has been told of any error, whose text may quote a token.
	_ = s.http.ServeConn(c)
}

// turnAway refuses a connection without spending a read buffer on it.
func (s *Server) turnAway(c *conn) {
	defer c.Close()
	var response fasthttp.Response
	unavailable("this node is at its limit of %d connections", s.config.MaxConnections).write(&response)
	response.SetConnectionClose()
	_ = c.SetReadDeadline(time.Now().Add(s.config.ReadTimeout))
	c.setIdle(false)
	_, _ = response.WriteTo(c)
}

// StopKeepAlive makes every answer from now on end its connection, so that
// clients move to other nodes while this one still serves.
func (s *Server) StopKeepAlive() { s.keepAliveStopped.Store(true) }

// Shutdown stops accepting connections and waits for the requests under way.
// An idle connection gets DrainGrace to deliver one more. If ctx ends first,
// Shutdown cuts every connection and returns; Store calls may still be running.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.abort()
	s.StopKeepAlive()
	s.conns.drain()
	s.awaitAcceptLull(ctx)
	err := s.conns.closeListeners()
	drained := make(chan struct{})
	go func() {
		s.conns.running.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return err
	case <-ctx.Done():
		s.conns.cut()
		return ctx.Err()
	}
}

// awaitAcceptLull delays closing the listeners, which resets the connections
// that are queued on them.
func (s *Server) awaitAcceptLull(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.config.DrainGrace)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(acceptLull):
			if s.conns.sinceAccept() >= acceptLull {
				return
			}
		}
	}
}

func (cs *connections) addListener(listener net.Listener) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.draining {
		return false
	}
	cs.listeners = append(cs.listeners, listener)
	cs.running.Add(1)
	return true
}

// add returns how many connections are open with c.
func (cs *connections) add(c *conn) int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.draining = cs.draining
	cs.open[c] = struct{}{}
	cs.lastAccept = time.Now()
	cs.running.Add(1)
	return len(cs.open)
}

func (cs *connections) remove(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.open, c)
	cs.running.Done()
}

func (cs *connections) sinceAccept() time.Duration {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return time.Since(cs.lastAccept)
}

func (cs *connections) drain() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.draining = true
	for c := range cs.open {
		c.drain()
	}
}

func (cs *connections) closeListeners() error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	var errs []error
	for _, listener := range cs.listeners {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	cs.listeners = nil
	return errors.Join(errs...)
}

func (cs *connections) cut() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c := range cs.open {
		_ = c.Conn.Close()
	}
}
