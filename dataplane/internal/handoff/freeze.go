package handoff

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

// FreezeLimit is how long a freeze can last, so that a backup that dies does not stop hand-offs for
// long.
const FreezeLimit = 10 * time.Second

// ErrFreezeBroken means that records may have moved during a freeze.
var ErrFreezeBroken = errors.New("the freeze of its hand-offs timed out, or its leader changed")

// freezes make the senders wait. They last for one leadership, and are not stored.
type freezes struct {
	mu   sync.Mutex
	byID map[uint64]freeze
}

type freeze struct {
	ctx context.Context
	end context.CancelFunc
}

// begin stops hand-offs until finish. A record that is written after the call is not sent, and
// one that a target applies after the call is not deleted. A batch that is already under way may
// still arrive, so begin need not wait for it.
func (f *freezes) begin(leadership context.Context, id uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, repeated := f.byID[id]; repeated {
		return
	}
	if f.byID == nil {
		f.byID = map[uint64]freeze{}
	}
	ctx, end := context.WithTimeout(leadership, FreezeLimit)
	f.byID[id] = freeze{ctx, end}
}

// finish ends a freeze. It fails unless the freeze was in force on this forwarder throughout.
func (f *freezes) finish(id uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	active, found := f.byID[id]
	if !found || active.ctx.Err() != nil {
		return ErrFreezeBroken
	}
	active.end()
	return nil
}

// wait returns when no freeze is in force, and fails if the leadership has ended.
func (f *freezes) wait(leadership context.Context) error {
	for ended := f.next(); ended != nil; ended = f.next() {
		<-ended
	}
	return leadership.Err()
}

// next returns a channel that closes when some current freeze ends, or nil if there is none.
func (f *freezes) next() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.byID, func(_ uint64, active freeze) bool { return active.ctx.Err() != nil })
	for _, active := range f.byID {
		return active.ctx.Done()
	}
	return nil
}
