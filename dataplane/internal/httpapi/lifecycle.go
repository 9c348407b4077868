package httpapi

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

const (
	acceptRetryDelay = 50 * time.Millisecond
	// acceptLull is the time without a new connection after which a
	// listener's queue is taken to be empty.
	acceptLull = 20 * time.Millisecond
)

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
			s.conns.add(c)
			go s.serveConn(c)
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

func (s *Server) serveConn(c *conn) {
	defer s.conns.remove(c)
	defer c.endWaits()
	// A TLS handshake writes from within Read.
	_ = c.SetWriteDeadline(time.Now().Add(s.config.ReadTimeout))
	if c.awaitFirstBytes(); errors.Is(c.firstErr, io.EOF) && len(c.peeked) == 0 {
		_ = c.Close()
		return
	}
	// The client has been told of any error, whose text may quote a token.
	_ = s.http.ServeConn(c)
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
