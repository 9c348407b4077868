package socket

import "os"

// question is an Ask under way.
type question struct {
	head, body []byte
	asked      bool
	sent       int
	err        error
}

// Ask writes a request without joining its parts. It may go on to wait for the
// start of the answer, which spares the next Read a call that finds nothing.
// Nothing may be left to read before it, and head must not be empty.
func (c *Conn) Ask(head, body []byte) error {
	c.question = question{head: head, body: body}
	if len(head)+len(body) <= mostBytes {
		// The write comes once the wait is set up, so that no answer is missed.
		_ = c.raw.Read(c.tryAsk) // Whatever ends the wait, the next call reports it too.
	}
	sent, err := c.question.sent, c.question.err
	c.question = question{}
	if err != nil && !wouldWait(err) {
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

// ask waits once, and only after a whole write.
func (q *question) ask(fd uintptr) (done bool) {
	if q.asked {
		return true
	}
	q.asked = true
	q.sent, q.err = sendBoth(fd, q.head, q.body)
	return q.sent < len(q.head)+len(q.body)
}
