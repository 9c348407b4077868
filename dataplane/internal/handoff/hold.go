package handoff

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

// HoldLimit is when a hold lapses, so that a backup that dies stops nothing for long.
const HoldLimit = 10 * time.Second

// ErrHoldBroken means that records may have moved during a hold.
var ErrHoldBroken = errors.New("the hold on its hand-offs lapsed, or its leader changed")

// holds keep couriers waiting. They are part of one leadership, and not stored.
type holds struct {
	mu   sync.Mutex
	byID map[uint64]hold
}

type hold struct {
	ctx context.Context
	end context.CancelFunc
}

// Hold stops records at both ends until Release: none that is written from now
// on is sent, and none that a target applies from now on is deleted. A batch
// that is under way may still arrive, so there is nothing to wait for.
func (f *Forwarder) Hold(id uint64) { f.holds.begin(f.ctx, id, HoldLimit) }

// Release ends a hold, and fails unless this forwarder has kept it throughout.
func (f *Forwarder) Release(id uint64) error { return f.holds.release(id) }

// AwaitRelease returns when there is no hold, and fails if the leadership has ended.
func (f *Forwarder) AwaitRelease() error { return f.holds.wait(f.ctx) }

func (h *holds) begin(leadership context.Context, id uint64, limit time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, repeated := h.byID[id]; repeated {
		return
	}
	if h.byID == nil {
		h.byID = map[uint64]hold{}
	}
	ctx, end := context.WithTimeout(leadership, limit)
	h.byID[id] = hold{ctx, end}
}

func (h *holds) release(id uint64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	held, found := h.byID[id]
	if !found || held.ctx.Err() != nil {
		return ErrHoldBroken
	}
	held.end()
	return nil
}

// wait returns when there is no hold, and fails if the leadership has ended.
func (h *holds) wait(leadership context.Context) error {
	for ended := h.next(); ended != nil; ended = h.next() {
		<-ended
	}
	return leadership.Err()
}

// next returns the end of some hold that is in force, or nil.
func (h *holds) next() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.byID, func(_ uint64, held hold) bool { return held.ctx.Err() != nil })
	for _, held := range h.byID {
		return held.ctx.Done()
	}
	return nil
}
