package catalog

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/sched"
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

	owner sched.Owner
	// The queue's mutex guards these two.
	ticket sched.Ticket[*call]
	grant  sched.Grant[*call]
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
	return c.updateFor(ctx, sched.Owner{}, change)
}

// updateFor is Update in an owner's turn.
func (c *Catalog) updateFor(ctx context.Context, owner sched.Owner, change func(tx *Tx) error) error {
	rules := new(RuleChecks)
	for {
		call := &call{ctx: ctx, change: change, rules: rules, done: make(chan struct{}), owner: owner}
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

func (c *Catalog) drain() {
	for batch := c.queue.newBatch(); batch != nil; batch = c.queue.newBatch() {
		index, err := c.commitBatch(batch)
		batch.release()
		if err != nil || index == 0 {
			finish(batch.calls, err)
			continue
		}
		go func() { finish(batch.calls, c.announce(index)) }()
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
func (c *Catalog) commitBatch(batch *batch) (uint64, error) {
	for range maxRuns {
		var prepared *transaction
		err := c.View(func(tx *Tx) error {
			prepared = runCalls(tx, batch)
			return nil
		})
		if err != nil {
			for _, call := range batch.calls {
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
func runCalls(tx *Tx, batch *batch) *transaction {
	tx.reads = make(map[span]struct{})
	succeeded := false
	for i := 0; i < len(batch.calls); i++ { // The batch grows meanwhile.
		call, began, rollBack := batch.calls[i], time.Now(), tx.savepoint()
		if call.err = call.run(tx); call.err != nil {
			rollBack()
		} else {
			succeeded = true
		}
		batch.ran(call, time.Since(began))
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
