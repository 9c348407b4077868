package httpapi

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// buffers hands out the memory for request bodies, within a budget.
//
// The budget is split into tiers by body size, so that large uploads, however
// many or slow, take nothing from small events. A body of unknown length climbs
// the tiers, taking the largest size of each. As it waits only for a tier above
// the one that it is in, uploads cannot deadlock.
type buffers struct {
	tiers []tier
	wait  time.Duration
	pool  pool
}

type tier struct {
	largestBody int
	capacity    int
	room        *semaphore.Weighted
}

// buffer is a request's body and the reservation behind it.
type buffer struct {
	bytes []byte
	whole bool // the body was read to its end

	pooled   *[]byte
	tier     *tier
	reserved int
}

func newBuffers(budget int, wait time.Duration) *buffers {
	newTier := func(largestBody, capacity int) tier {
		return tier{largestBody, capacity, semaphore.NewWeighted(int64(capacity))}
	}
	return &buffers{wait: wait, tiers: []tier{
		newTier(16<<10, budget/8),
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
	return &bs.tiers[i]
}

// grow gives b room for size bytes and keeps its contents. It reserves the
// given number of copies, and reports false if there is no room in time.
func (bs *buffers) grow(ctx context.Context, b *buffer, size, copies int) bool {
	size = capacityFor(size)
	grown := buffer{tier: bs.tierFor(size)}
	// Under a very small budget a body takes its whole tier.
	grown.reserved = min(size*copies, grown.tier.capacity)
	if !bs.reserve(ctx, grown.tier, grown.reserved) {
		return false
	}
	grown.pooled = bs.pool.get(size)
	grown.bytes = *grown.pooled
	grown.bytes = append(grown.bytes, b.bytes...)
	bs.release(b)
	*b = grown
	return true
}

func (bs *buffers) reserve(ctx context.Context, t *tier, size int) bool {
	if t.room.TryAcquire(int64(size)) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, bs.wait)
	defer cancel()
	return t.room.Acquire(ctx, int64(size)) == nil
}

func (bs *buffers) release(b *buffer) {
	if b.pooled != nil {
		bs.pool.put(b.pooled)
		b.tier.room.Release(int64(b.reserved))
	}
	*b = buffer{}
}
