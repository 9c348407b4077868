package catalog

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

const (
	// maxBatch is the most calls of Update that share one commit.
	maxBatch = 1024
	// maxQueued is the most calls that wait for their turn.
	maxQueued = 16 * maxBatch
	// maxRuns is how often a transaction may lose to other nodes' changes.
	maxRuns = 100
	// waitLimit bounds each wait for the leader or for other nodes.
	waitLimit = 10 * time.Second
)

// ErrUnavailable means that a change could not be confirmed. Its message says
// whether the change may have been made.
var ErrUnavailable = errors.New("the catalog is unavailable")

// call is one call of Update.
type call struct {
	ctx     context.Context
	change  func(*Tx) error
	rules   *RuleChecks
	running sync.Mutex // held around change, so that Update never returns under it
	err     error
	done    chan struct{}
}

// queue keeps the calls that arrive while a commit is under way. They run one
// after another in the next transaction, and so share its log entry.
type queue struct {
	mu       sync.Mutex
	calls    []*call
	draining bool
}

// Update runs change, and commits its writes atomically unless it returns an
// error. If another node has meanwhile changed what it read, change runs again,
// so it must have no effect outside tx but to set its results. It blocks this
// node's other changes, so it must not wait for anything, nor call Update.
//
// A change that brings new filters or transforms is taken back, and runs again
// once they have been compiled. Other changes go ahead meanwhile.
//
// When Update returns nil, every node in contact acts on the change.
func (c *Catalog) Update(ctx context.Context, change func(tx *Tx) error) error {
	rules := new(RuleChecks)
	for {
		call := &call{ctx: ctx, change: change, rules: rules, done: make(chan struct{})}
		if err := c.await(call); !errors.Is(err, errRulesUnchecked) {
			return err
		}
		rules = call.rules
		if err := rules.Run(ctx); err != nil {
			return err
		}
	}
}

// await queues a call and waits for its result.
func (c *Catalog) await(call *call) error {
	if err := c.enqueue(call); err != nil {
		return err
	}
	select {
	case <-call.done:
		return call.err
	case <-call.ctx.Done():
		call.running.Lock()
		defer call.running.Unlock()
		return call.ctx.Err()
	}
}

func (c *Catalog) enqueue(call *call) error {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	if len(c.queue.calls) >= maxQueued {
		return fmt.Errorf("%w: %d changes are waiting; nothing was changed", ErrUnavailable, maxQueued)
	}
	c.queue.calls = append(c.queue.calls, call)
	if !c.queue.draining {
		c.queue.draining = true
		go c.drain()
	}
	return nil
}

func (q *queue) take() []*call {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.calls), maxBatch)
	batch := q.calls[:n:n]
	if q.calls = q.calls[n:]; len(q.calls) == 0 {
		q.calls = nil
	}
	q.draining = n > 0
	return batch
}

func (c *Catalog) drain() {
	for batch := c.queue.take(); len(batch) > 0; batch = c.queue.take() {
		index, err := c.commitBatch(batch)
		if err != nil || index == 0 {
			finish(batch, err)
			continue
		}
		go func() { finish(batch, c.announce(index)) }()
		// The next batch should read this one's writes. If they are slow to
		// arrive, announce reports it, and stale reads only cause a conflict.
		_ = c.awaitLocally(index)
	}
}

// finish answers the calls. Those that failed by themselves keep their error.
func finish(batch []*call, err error) {
	for _, call := range batch {
		if call.err == nil {
			call.err = err
		}
		close(call.done)
	}
}

func (c *Catalog) awaitLocally(index uint64) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	return c.WaitApplied(ctx, index)
}

// announce waits until this node, and every other in contact, acts on index.
func (c *Catalog) announce(index uint64) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	c.mu.Lock()
	publish := c.publish
	c.mu.Unlock()
	var err error
	if publish != nil {
		err = publish(ctx, index)
	}
	if err == nil {
		err = c.WaitApplied(ctx, index)
	}
	if err != nil {
		return fmt.Errorf("%w: the change is saved, but not every node has confirmed it: %w", ErrUnavailable, err)
	}
	return nil
}

// commitBatch runs the calls until they commit, and returns the log index of
// the commit, or 0 if every call failed.
func (c *Catalog) commitBatch(batch []*call) (uint64, error) {
	for range maxRuns {
		var prepared *transaction
		err := c.View(func(tx *Tx) error {
			prepared = runCalls(tx, batch)
			return nil
		})
		if err != nil {
			for _, call := range batch {
				call.err = nil // what a call made of a failed read means nothing
			}
			return 0, fmt.Errorf("%w: nothing was changed: %w", ErrUnavailable, err)
		}
		if prepared == nil {
			return 0, nil
		}
		host, _ := c.attached()
		index, committed, err := prepared.commit(host)
		if err != nil {
			return 0, fmt.Errorf("%w: the change may or may not have been made: %w", ErrUnavailable, err)
		}
		if committed {
			return index, nil
		}
		if err := c.awaitLocally(index); err != nil {
			return 0, fmt.Errorf("%w: this node is behind the others; nothing was changed", ErrUnavailable)
		}
	}
	return 0, fmt.Errorf("%w: other changes kept getting in first; nothing was changed", ErrUnavailable)
}

// runCalls runs each call in tx, and returns nil if none succeeded.
func runCalls(tx *Tx, batch []*call) *transaction {
	tx.reads = make(map[span]struct{})
	succeeded := false
	for _, call := range batch {
		rollBack := tx.savepoint()
		if call.err = call.run(tx); call.err != nil {
			rollBack()
		} else {
			succeeded = true
		}
	}
	if !succeeded {
		return nil
	}
	return prepare(tx)
}

func (c *call) run(tx *Tx) (err error) {
	c.running.Lock()
	defer c.running.Unlock()
	if err := c.ctx.Err(); err != nil {
		return err
	}
	// This is not the caller's goroutine, so a panic would end the process.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in a catalog transaction: %v\n%s", cause, debug.Stack())
		}
	}()
	tx.rules = c.rules
	err = c.change(tx)
	if c.rules = tx.rules; len(c.rules.waiting) > 0 {
		return errRulesUnchecked
	}
	return err
}
