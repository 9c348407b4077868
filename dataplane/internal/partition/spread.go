package partition

import (
	"bytes"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// This file has the commands by which a channel becomes spread. Package spread explains them.

// Fence reads a channel's fence.
func (r Reader) Fence(channel ids.ID) (*record.Fence, error) {
	fence := new(record.Fence)
	if found, err := r.Message(keys.With(keys.Fences(nil), channel), fence); !found || err != nil {
		return nil, err
	}
	return fence, nil
}

// KeysTaken reports which of some idempotency keys a channel's events have here. A key may have expired.
func (r Reader) KeysTaken(project, channel ids.ID, wanted []string) (taken []bool, err error) {
	taken = make([]bool, len(wanted))
	for i := 0; i < len(wanted) && err == nil; i++ {
		taken[i], err = r.Value(keys.With(keys.Idempotency(nil, project, wanted[i]), channel), func([]byte) error { return nil })
	}
	return taken, err
}

// loadFences keeps the fenced channels in memory, so that checking an event reads nothing.
func (tx *transaction) loadFences(state Reader) error {
	tx.fenced = nil
	return state.Scan(keys.Fences(nil), keys.End(keys.Fences(nil)), func(key, _ []byte) (bool, error) {
		tx.noteFence(keys.LastID(key))
		return true, nil
	})
}

func (tx *transaction) noteFence(channel ids.ID) {
	if tx.fenced == nil {
		tx.fenced = map[ids.ID]bool{}
	}
	tx.fenced[channel] = true
}

func (tx *transaction) setFence(command *record.Fence) {
	channel := ids.FromBytes(command.Channel)
	key := keys.With(keys.Fences(nil), channel)
	if command.Deleted {
		tx.remove(key)
		delete(tx.fenced, channel)
		return
	}
	var stored record.Fence
	if tx.getMessage(key, &stored); stored.KeysUntilMs == nil {
		tx.putMessage(key, command)
		tx.noteFence(channel)
	}
}

// stoppedByFence reports whether an event comes from a node that does not know that its channel is spread.
func (tx *transaction) stoppedByFence(command *record.Accept) bool {
	return !command.Spread && tx.fenced[ids.FromBytes(command.Event.Channel)]
}

// holdIfFirst makes a delivery that begins a moved lane wait, unless the old lanes are known to be empty.
func (tx *transaction) holdIfFirst(d *openDelivery) {
	d.Held = len(d.LanePrevious) == 0 && !isDrained(tx.queue(d.queueID()), d.Channel)
}

func isDrained(queue *record.Queue, channel []byte) bool {
	return slices.ContainsFunc(queue.DrainedChannels, func(drained []byte) bool { return bytes.Equal(drained, channel) })
}

func (tx *transaction) release(command *record.Release) {
	project := ids.FromBytes(command.Project)
	for _, id := range command.Deliveries {
		if d := tx.delivery(project, ids.FromBytes(id)); d != nil {
			d.Held = false
		}
	}
	for _, channel := range command.DrainedChannels {
		if queue := tx.queue(QueueID{project, ids.FromBytes(command.Queue)}); !isDrained(queue, channel) {
			queue.DrainedChannels = append(queue.DrainedChannels, channel)
		}
	}
}

// relistHeld adds a delivery to the list of held ones, or removes it.
func (tx *transaction) relistHeld(d *openDelivery) {
	key := keys.With(keys.Held(tx.scratch(), d.project, ids.FromBytes(d.Queue)), d.id)
	if d.Held {
		tx.set(key, nil)
		tx.changes.Held = true
	} else {
		tx.unset(key)
	}
}

// newestLaterKey is the key of the newest delivery that a replay or a failover has made of an event to a spread endpoint.
func newestLaterKey(template *record.Delivery, recipient *record.Recipient) []byte {
	return keys.Resent(nil, template.PayloadDeadlineMs, ids.FromBytes(template.Event), ids.ID{}, ids.FromBytes(recipient.Queue))
}

// tally records what has happened in other partitions, for the notifications that this one makes.
func (tx *transaction) tally(command *record.Tally) {
	project := ids.FromBytes(command.Project)
	if len(command.Queue) == 0 {
		tx.queue(QueueID{project, project}).UnreportedDead += command.Dead
		return
	}
	queue := tx.queue(QueueID{project, ids.FromBytes(command.Queue)})
	switch {
	case command.Health != nil:
		queue.Joint = command.Health
	case command.SuccessMs != 0:
		queue.Streak = queue.Streak.Since(command.SuccessMs)
	case command.LoanStartUs != 0:
		queue.LastStartUs = max(queue.LastStartUs, command.LoanStartUs)
	default:
		queue.UnreportedDead += command.Dead
		queue.Tallies++
	}
}
