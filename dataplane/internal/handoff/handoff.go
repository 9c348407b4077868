// Package handoff carries a leader's outbox records to the partitions that they
// are for: in order, in batches, and again until they are known to be applied.
// The target ignores what it has seen, so each takes effect exactly once.
package handoff

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	batchBytes      = 1 << 20
	batchDeliveries = 4 * partition.FanOutBatch
	proposalTimeout = 5 * time.Second
	retryDelay      = 100 * time.Millisecond
	warningInterval = time.Minute
)

// Forwarder empties one partition's outboxes during one leadership. Each target
// has its own goroutine, so one that has no leader delays no other.
type Forwarder struct {
	ctx     context.Context
	host    *raftlog.Host
	replica partition.Replica
	logger  *slog.Logger
	holds   holds

	mu       sync.Mutex
	wakes    map[uint16]chan struct{}
	couriers sync.WaitGroup
}

// New returns a forwarder that works until ctx ends.
func New(ctx context.Context, host *raftlog.Host, replica partition.Replica, logger *slog.Logger) *Forwarder {
	return &Forwarder{ctx: ctx, host: host, replica: replica, logger: logger, wakes: map[uint16]chan struct{}{}}
}

// Resume takes up the records that earlier leaders left.
func (f *Forwarder) Resume(store partition.Reader) error {
	outboxes := keys.Outboxes(nil)
	return store.Scan(outboxes, keys.End(outboxes), func(key, _ []byte) (bool, error) {
		f.Wake(keys.OutboxTarget(key))
		return true, nil
	})
}

// Wake says that there are new records for a partition.
func (f *Forwarder) Wake(target uint16) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wake := f.wakes[target]
	if wake == nil && f.ctx.Err() == nil {
		wake = make(chan struct{}, 1)
		f.wakes[target] = wake
		f.couriers.Go(func() { (&courier{Forwarder: f, target: target}).run(wake) })
	}
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Wait returns once ctx has ended and all forwarding has stopped.
func (f *Forwarder) Wait() {
	<-f.ctx.Done()
	f.mu.Lock() // A Wake that saw ctx alive has added its goroutine by now.
	defer f.mu.Unlock()
	f.couriers.Wait()
}

// courier serves one target.
type courier struct {
	*Forwarder
	target  uint16
	applied uint64 // The last record that the target is known to have.
}

func (c *courier) run(wake <-chan struct{}) {
	var lastWarning time.Time
	for c.ctx.Err() == nil {
		sent, err := c.sendBatch()
		switch {
		case err != nil:
			if c.ctx.Err() == nil && time.Since(lastWarning) > warningInterval {
				lastWarning = time.Now()
				c.logger.Warn("cannot hand deliveries to another partition; they are kept, and tried again",
					"partition", c.replica.Number, "target", c.target, "error", err)
			}
			clock.Sleep(c.ctx, retryDelay)
		case !sent:
			select {
			case <-wake:
			case <-c.ctx.Done():
			}
		}
	}
}

func (c *courier) sendBatch() (sent bool, err error) {
	batch, large, err := c.readBatch()
	if err != nil || len(batch.Commands) == 0 {
		return false, err
	}
	// After the read, since the batch may have records from after a hold began.
	if err := c.holds.wait(c.ctx); err != nil {
		return false, err
	}
	if large != nil {
		if err := c.sendLeadingChunks(large); err != nil {
			return false, err
		}
	}
	result, err := c.propose(&record.Command{Kind: &record.Command_Handoffs{Handoffs: batch}})
	if err != nil {
		return false, err
	}
	var inbox record.Inbox
	if err := inbox.UnmarshalVT(result); err != nil {
		return false, err
	}
	if inbox.Applied < batch.First {
		return false, fmt.Errorf("the target has applied %d records, and the oldest left here is number %d", inbox.Applied, batch.First)
	}
	// The target may have applied them after a backup took its state.
	if err := c.holds.wait(c.ctx); err != nil {
		return false, err
	}
	c.applied = inbox.Applied
	c.replica.Submit(c.ctx, &record.Command{Kind: &record.Command_Confirm{Confirm: &record.Confirm{Target: uint32(c.target), Applied: c.applied}}})
	return true, nil
}

// readBatch returns the next records, with the payloads that must go with them.
// A payload of several chunks ends the batch, and is returned as large.
func (c *courier) readBatch() (batch *record.Handoffs, large *record.Delivery, err error) {
	batch = &record.Handoffs{Source: uint32(c.replica.Number)}
	size, deliveries := 0, 0
	err = c.replica.Read(func(store partition.Reader) error {
		var outbox record.Outbox
		if _, err := store.Message(keys.Outbox(nil, c.target), &outbox); err != nil {
			return err
		}
		batch.Epoch, batch.EpochStart = outbox.Epoch, outbox.EpochStart
		start, end := keys.Handoff(nil, c.target, c.applied+1), keys.Handoff(nil, c.target, math.MaxUint64)
		return store.Scan(start, end, func(key, value []byte) (bool, error) {
			command := new(record.Command)
			err := command.UnmarshalVT(value)
			work := command.GetEnqueue()
			if work.GetNeedsPayload() && err == nil {
				// If retention has taken it, the deliveries go without, and die visibly there.
				last := record.LastChunk(work.Template.PayloadBytes)
				if work.LastChunk, _, err = store.Chunk(nil, work.Template, last); last > 0 {
					large = work.Template
				}
			}
			if len(batch.Commands) == 0 {
				batch.First = keys.HandoffNumber(key)
			}
			batch.Commands = append(batch.Commands, command)
			size += len(value) + len(work.GetLastChunk())
			deliveries += len(work.GetRecipients())
			return large == nil && size < batchBytes && deliveries < batchDeliveries, err
		})
	})
	return batch, large, err
}

func (c *courier) sendLeadingChunks(of *record.Delivery) error {
	chunk := &record.Chunk{Event: of.Event, PayloadDeadlineMs: of.PayloadDeadlineMs}
	for number := range record.LastChunk(of.PayloadBytes) {
		var found bool
		err := c.replica.Read(func(store partition.Reader) (err error) {
			chunk.Data, found, err = store.Chunk(chunk.Data[:0], of, number)
			return err
		})
		if err != nil || !found {
			return err
		}
		chunk.Number = uint32(number)
		if _, err := c.propose(&record.Command{Kind: &record.Command_Chunk{Chunk: chunk}}); err != nil {
			return err
		}
	}
	return nil
}

func (c *courier) propose(command *record.Command) ([]byte, error) {
	ctx, cancel := context.WithTimeout(c.ctx, proposalTimeout)
	defer cancel()
	return c.host.Propose(ctx, partition.GroupOf(c.target), command.Encode())
}
