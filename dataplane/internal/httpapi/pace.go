package httpapi

import (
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
func (s *Server) paceRefusal(c *conn, owner sched.Owner) {
	permit, taken := s.refusals.TryAcquire(owner, 1)
	if !taken && !s.conns.isCrowded() && !s.keepAliveStopped.Load() {
		permit, _ = c.awaitTurn(s.ctx, s.refusals, owner, longestRefusalWait) // Without a turn, it goes out all the same.
	}
	time.AfterFunc(refusalTurn, permit.Release)
}
