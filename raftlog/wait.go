package raftlog

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// joinContexts returns a child of parent that also ends, a moment later, with other.
func joinContexts(parent, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}

// sleep waits for a time, and reports whether ctx is still live.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// await asks something of Raft and waits for it until ctx ends. Raft takes no
// context, may block before it hands out the future, and leaves some futures
// unanswered for good when it shuts down; hence the goroutine, which
// consensus.stop gives a chance to end.
func await[F raft.Future](ctx context.Context, c *consensus, ask func() F) (future F, err error) {
	if !c.futures.enter() {
		return future, raft.ErrRaftShutdown
	}
	answered := make(chan F, 1)
	go func() {
		defer c.futures.leave()
		future := ask()
		_ = future.Error()
		answered <- future
	}()
	select {
	case future = <-answered:
		return future, future.Error()
	case <-ctx.Done():
		return future, ctx.Err()
	}
}

// gate counts the users of something that will be closed.
type gate struct {
	mu      sync.Mutex
	users   int
	emptied chan struct{} // not nil once closed
}

func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.emptied != nil {
		return false
	}
	g.users++
	return true
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.users--; g.users == 0 && g.emptied != nil {
		close(g.emptied)
	}
}

// close turns newcomers away. Its result is closed when the last user has left.
func (g *gate) close() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.emptied == nil {
		g.emptied = make(chan struct{})
		if g.users == 0 {
			close(g.emptied)
		}
	}
	return g.emptied
}

// Watermark is a rising index that can be waited for.
type Watermark struct {
	mu    sync.Mutex
	index uint64
	moved chan struct{} // nil while nobody waits
}

// Get returns the index.
func (w *Watermark) Get() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.index
}

// Set raises the index.
func (w *Watermark) Set(index uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.moveTo(index)
}

// advance raises the index by one.
func (w *Watermark) advance() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.moveTo(w.index + 1)
}

func (w *Watermark) moveTo(index uint64) {
	w.index = index
	if w.moved != nil {
		close(w.moved)
		w.moved = nil
	}
}

// Wait returns once the index has reached the given one, or ctx has ended.
func (w *Watermark) Wait(ctx context.Context, index uint64) error {
	for {
		w.mu.Lock()
		if w.index >= index {
			w.mu.Unlock()
			return nil
		}
		if w.moved == nil {
			w.moved = make(chan struct{})
		}
		moved := w.moved
		w.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
