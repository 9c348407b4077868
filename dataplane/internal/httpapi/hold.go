package httpapi

import "time"

// holdLimit is as long as a request waits for a leader.
const holdLimit = 5 * time.Second

// Hold makes requests other than health checks wait until release is called, for
// a routing table that may be out of date. Call it once, before Serve.
func (s *Server) Hold() (release func()) {
	released := make(chan struct{})
	s.held.Store(&released)
	return func() {
		s.held.Store(nil)
		close(released)
	}
}

func (s *Server) awaitRelease(released <-chan struct{}) *refusal {
	select {
	case <-released:
		return nil
	case <-time.After(holdLimit):
	case <-s.ctx.Done():
	}
	return unavailable("this node is starting, and has yet to catch up with the configuration")
}
