package httpapi

import (
	"context"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

// reclaimInterval is how often uploads are looked over while someone waits for memory.
const reclaimInterval = 10 * time.Millisecond

// buffers hands out the memory for request bodies, in fair shares of a budget.
//
// The budget is split into tiers by body size, so that large uploads, however many or slow, take nothing
// from small events. An upload climbs the tiers as its bytes arrive, so announcing a length reserves
// little. As it waits only for a tier above the one that it is in, uploads cannot deadlock.
type buffers struct {
	tiers []*tier
	wait  time.Duration
	pool  pool
}

type tier struct {
	largestBody int
	room        *fair.Semaphore

	mu         sync.Mutex
	uploads    map[*upload]int // Those that have memory here and have yet to arrive whole, and how much.
	reclaiming bool
	idleLooks  int // How often reclaim has found nobody waiting.
}

// buffer is a request's body and the reservation behind it.
type buffer struct {
	bytes []byte
	whole bool // the body was read to its end

	pooled *[]byte
	tier   *tier
	permit fair.Permit
}

func newBuffers(budget int, wait time.Duration) *buffers {
	newTier := func(largestBody, capacity int) *tier {
		return &tier{largestBody: largestBody, room: fair.NewSemaphore(capacity), uploads: map[*upload]int{}}
	}
	return &buffers{wait: wait, tiers: []*tier{
		newTier(prefetchBytes, budget/16), // These bodies have arrived already.
		newTier(2*prefetchBytes, budget/16),
		newTier(128<<10, budget/8),
		newTier(2<<20, budget/4),
		newTier(maxBodyBytes, budget/2),
	}}
}

func (bs *buffers) tierFor(size int) *tier {
	i := 0
	for bs.tiers[i].largestBody < size {
		i++
	}
	return bs.tiers[i]
}

// nextSize returns the room for an upload that has filled what it has, and may have up to limit bytes.
func (bs *buffers) nextSize(filled, limit int) int {
	return min(bs.tierFor(max(filled, prefetchBytes)+1).largestBody, limit)
}

// grow gives an upload's buffer room for size bytes and keeps its contents. It reserves the
// given number of copies, and reports false if there is no room in time.
func (bs *buffers) grow(ctx context.Context, u *upload, b *buffer, size, copies int) bool {
	size = capacityFor(size)
	grown := buffer{tier: bs.tierFor(size)}
	var reserved bool
	if grown.permit, reserved = grown.tier.room.TryAcquire(u.owner, size*copies); !reserved {
		ctx, cancel := context.WithTimeout(u.conn.waitContext(ctx), bs.wait)
		defer cancel()
		grown.tier.startReclaiming()
		var err error
		if grown.permit, err = grown.tier.room.Acquire(ctx, u.owner, size*copies); err != nil {
			return false
		}
	}
	grown.pooled = bs.pool.get(size)
	grown.bytes = *grown.pooled
	grown.bytes = append(grown.bytes, b.bytes...)
	bs.finish(u, b)
	bs.release(b)
	if *b = grown; !u.arrived {
		b.tier.mu.Lock()
		defer b.tier.mu.Unlock()
		b.tier.uploads[u] = size * copies
	}
	return true
}

// finish says that an upload will read no more into b.
func (bs *buffers) finish(u *upload, b *buffer) {
	if b.tier != nil && !u.arrived {
		b.tier.mu.Lock()
		defer b.tier.mu.Unlock()
		delete(b.tier.uploads, u)
	}
}

func (bs *buffers) release(b *buffer) {
	if b.pooled != nil {
		bs.pool.put(b.pooled)
		b.permit.Release()
	}
	*b = buffer{whole: b.whole}
}

func (bs *buffers) status() (status sched.Status) {
	for _, t := range bs.tiers {
		status.Add(t.room.Status())
	}
	return status
}

// startReclaiming comes just before a wait, and lasts until nobody waits.
func (t *tier) startReclaiming() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idleLooks = 0; !t.reclaiming {
		t.reclaiming = true
		time.AfterFunc(reclaimInterval, t.reclaim)
	}
}

// reclaim ends uploads for the sake of the waiting owner who uses the least. Those that have stalled give way,
// unless their owner uses less than that one. Failing those, one that moves gives way if its owner would
// still use more without it, so an owner's only upload never does.
func (t *tier) reclaim() {
	t.mu.Lock()
	defer t.mu.Unlock()
	waiter, wanted, found := t.room.Neediest()
	if !found {
		const mostIdleLooks = 100 // The wait may have yet to begin.
		t.idleLooks++
		t.reclaiming = t.idleLooks < mostIdleLooks
	}
	if t.reclaiming {
		defer time.AfterFunc(reclaimInterval, t.reclaim)
	}
	if !found {
		return
	}
	var newest *upload
	freeing := false
	for u, size := range t.uploads {
		switch used, usedByWaiter := t.room.Compare(u.owner, waiter); {
		case u.conn.interrupted.Load():
			freeing = true
		case used >= usedByWaiter && u.isStalled():
			t.interrupt(u)
			freeing = true
		case used-size >= usedByWaiter+wanted && (newest == nil || u.began.After(newest.began)):
			newest = u
		}
	}
	if newest != nil && !freeing {
		t.interrupt(newest)
	}
}

func (t *tier) interrupt(u *upload) {
	u.conn.interrupt()
	t.room.CountRefusal()
}
