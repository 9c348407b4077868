// Package socket reads and writes TCP connections at less cost than package net.
// It is not for use outside Hookwheel.
//
// Go's sockets never block, yet net tells the scheduler about every call as if it might. On a busy
// machine that causes thousands of thread switches a second, and on an idle one it wakes the
// runtime's monitor for each request.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// maxCallBytes keeps each system call short, since the scheduler cannot reassign the processor during
// one.
const maxCallBytes = 256 << 10

// Conn is a TCP connection that takes one Read and one Write at a time.
type Conn struct {
	*net.TCPConn
	raw syscall.RawConn

	in, out transfer
	request request
	// These are method values, made once so that no call allocates.
	tryRead, tryWrite, tryRequest func(fd uintptr) (done bool)
	poll                          func(fd uintptr)
}

// transfer is a Read or Write under way.
type transfer struct {
	buffer []byte
	moved  int
	err    error
}

// Wrap returns a *Conn for a TCP connection, and any other as it is.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &Conn{TCPConn: tcp, raw: raw}
	c.tryRead, c.tryWrite, c.tryRequest = c.in.read, c.out.write, c.request.try
	c.poll = func(fd uintptr) { c.in.read(fd) }
	return c
}

// Listener wraps the connections that it accepts.
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return Wrap(conn), err
}

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	c.in = transfer{buffer: p}
	return c.finish("read", &c.in, c.raw.Read(c.tryRead))
}

// ReadNow is a Read that ignores deadlines and never waits. With nothing to
// return, it fails with os.ErrDeadlineExceeded.
func (c *Conn) ReadNow(p []byte) (int, error) {
	c.in = transfer{buffer: p}
	err := c.raw.Control(c.poll)
	if wouldWait(c.in.err) {
		c.in = transfer{}
		return 0, os.ErrDeadlineExceeded
	}
	return c.finish("read", &c.in, err)
}

// Write implements net.Conn.
func (c *Conn) Write(p []byte) (int, error) {
	c.out = transfer{buffer: p}
	return c.finish("write", &c.out, c.raw.Write(c.tryWrite))
}

// finish ends a transfer, and returns its error in the form that package net gives.
func (c *Conn) finish(operation string, t *transfer, waitErr error) (int, error) {
	moved, err := t.moved, t.err
	*t = transfer{}
	switch {
	case waitErr != nil:
		err = errors.Unwrap(waitErr)
	case err == nil, errors.Is(err, io.EOF):
		return moved, err
	default:
		err = os.NewSyscallError(operation, err)
	}
	return moved, c.opError(operation, err)
}

func (c *Conn) opError(operation string, err error) error {
	return &net.OpError{Op: operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (t *transfer) read(fd uintptr) (done bool) {
	if len(t.buffer) == 0 {
		return true
	}
	t.moved, t.err = receive(fd, t.buffer[:min(len(t.buffer), maxCallBytes)])
	if t.moved == 0 && t.err == nil {
		t.err = io.EOF
	}
	return !wouldWait(t.err)
}

func (t *transfer) write(fd uintptr) (done bool) {
	for t.err = nil; t.moved < len(t.buffer) && t.err == nil; {
		var n int
		n, t.err = send(fd, t.buffer[t.moved:min(len(t.buffer), t.moved+maxCallBytes)])
		t.moved += n
	}
	return !wouldWait(t.err)
}

func wouldWait(err error) bool { return err == syscall.EAGAIN } //nolint:errorlint // It comes straight from the system call.
