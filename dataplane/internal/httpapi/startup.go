package httpapi

import "time"

// startupWait is as long as a request waits for a leader.
const startupWait = 5 * time.Second

// DelayRequests makes requests other than health checks wait until release is called, for
// a routing table that may be out of date. Call it once, before Serve.
func (s *Server) DelayRequests() (release func()) {
	released := make(chan struct{})
	s.delayed.Store(&released)
	return func() {
		s.delayed.Store(nil)
		close(released)
	}
}

func (s *Server) awaitRelease(released <-chan struct{}) *refusal {
	select {
	case <-released:
		return nil
	case <-time.After(startupWait):
	case <-s.ctx.Done():
	}
	return unavailable("this node is starting, and has yet to catch up with the configuration")
}
