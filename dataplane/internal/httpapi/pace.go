package httpapi

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

// A refusal costs a third as much as an event, and a sender that ignores Retry-After comes straight back.
// So refusals have a fair share too: each has a turn of refusalTurn, and beyond that they wait, for about
// as long as the sender was meant to.
const (
	refusalsPerProcessor = 100
	refusalTurn          = 100 * time.Millisecond
	longestRefusalWait   = time.Second
)

// paceRefusal returns at once, unless the owner is being refused some thousand times a second.
// A refusal does not wait while its connection is needed, since its sender would only open another.
func (s *Server) paceRefusal(c *conn, owner sched.Owner) {
	permit, taken := s.refusals.TryAcquire(owner, 1)
	if !taken && !s.conns.crowdedWithin(longestRefusalWait) && !s.keepAliveStopped.Load() {
		// The waits differ, so that those who came together do not come back together.
		ctx, cancel := context.WithTimeout(c.waitContext(s.ctx), longestRefusalWait-rand.N(longestRefusalWait/4))
		defer cancel()
		c.refusing.Store(true)
		defer c.refusing.Store(false)
		permit, _ = s.refusals.Acquire(ctx, owner, 1) // Without a turn, it goes out all the same.
	}
	time.AfterFunc(refusalTurn, permit.Release)
}
