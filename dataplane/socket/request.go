package socket

import (
	"errors"
	"os"
)

// ErrNotQuiet means that an idle connection has ended or has something to read. Nothing was written to it.
var ErrNotQuiet = errors.New("the idle connection is no longer quiet")

// request is a WriteRequest under way.
type request struct {
	head, body []byte
	probe      [1]byte
	tried      bool
	sent       int
	err        error
}

// WriteRequest checks that an idle connection is still quiet, and writes a request without joining
// its parts. It may go on to wait for the start of the answer, which spares the next Read a call
// that finds nothing. head must not be empty.
func (c *Conn) WriteRequest(head, body []byte) error {
	c.request = request{head: head, body: body}
	// The check and the write come once the wait is set up, so that nothing which arrives is missed.
	_ = c.raw.Read(c.tryRequest) // Whatever ends the wait, the next call reports it too.
	sent, err := c.request.sent, c.request.err
	c.request = request{}
	if errors.Is(err, ErrNotQuiet) {
		return err
	} else if err != nil && !wouldWait(err) {
		return c.opError("write", os.NewSyscallError("write", err))
	}
	for _, part := range [...][]byte{head, body} {
		if sent < len(part) {
			if _, err := c.Write(part[sent:]); err != nil {
				return err
			}
		}
		sent = max(sent-len(part), 0)
	}
	return nil
}

// try has the poller wait once, and only after a whole write.
func (r *request) try(fd uintptr) (done bool) {
	if r.tried {
		return true
	}
	r.tried = true
	size := len(r.head) + len(r.body)
	if _, err := receive(fd, r.probe[:]); !wouldWait(err) {
		r.err = ErrNotQuiet
	} else if size <= maxCallBytes {
		r.sent, r.err = sendBoth(fd, r.head, r.body)
	}
	return r.sent < size
}
