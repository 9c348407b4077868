//go:build unix

package send

import (
	"io"
	"net"
	"os"
	"syscall"
)

// newPoller returns a read that never waits and ignores deadlines, or nil if conn has no
// descriptor. Go's sockets are non-blocking underneath, so this is one system call.
func newPoller(conn net.Conn) func([]byte) (int, error) {
	owner, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := owner.SyscallConn()
	if err != nil {
		return nil
	}
	// Shared with one closure made here, so that no read allocates.
	var (
		buffer  []byte
		n       int
		readErr error
	)
	read := func(fd uintptr) { n, readErr = syscall.Read(int(fd), buffer) }
	return func(p []byte) (int, error) {
		buffer = p
		err := raw.Control(read)
		buffer = nil
		switch {
		case err != nil:
			return 0, err
		case readErr == syscall.EAGAIN:
			return 0, os.ErrDeadlineExceeded
		case readErr != nil:
			return 0, readErr
		case n == 0:
			return 0, io.EOF
		}
		return n, nil
	}
}
