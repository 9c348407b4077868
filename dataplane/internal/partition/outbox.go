package partition

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// handOff writes a command for a partition to the outbox, in the same commit
// as its cause.
func (tx *transaction) handOff(target uint16, command *record.Command) {
	key := keys.Outbox(nil, target)
	var outbox record.Outbox
	tx.getMessage(key, &outbox)
	outbox.Written++
	tx.putMessage(key, &outbox)
	tx.setMessage(keys.Handoff(tx.scratch(), target, outbox.Written), command)
	if !slices.Contains(tx.changes.Outboxes, target) {
		tx.changes.Outboxes = append(tx.changes.Outboxes, target)
	}
}

// receive applies each of a source's records once and in order: the count of
// those applied commits with their effects.
func (tx *transaction) receive(handoffs *record.Handoffs) *record.Inbox {
	key := keys.Inbox(nil, uint16(handoffs.Source))
	inbox := new(record.Inbox)
	tx.getMessage(key, inbox)
	realignInbox(inbox, handoffs)
	for i, command := range handoffs.Commands {
		if handoffs.First+uint64(i) == inbox.Applied+1 {
			tx.apply(command)
			inbox.Applied++
		}
	}
	tx.putMessage(key, inbox)
	return inbox
}

func (tx *transaction) confirm(command *record.Confirm) {
	target := uint16(command.Target)
	key := keys.Outbox(nil, target)
	var outbox record.Outbox
	tx.getMessage(key, &outbox)
	for outbox.Confirmed < min(command.Applied, outbox.Written) {
		outbox.Confirmed++
		tx.unsetOnce(keys.Handoff(tx.scratch(), target, outbox.Confirmed))
	}
	tx.putMessage(key, &outbox)
}

// A partition that is recovered from a minority may have lost the end of its log, while other
// partitions remember the hand-offs in it. The counts at the two ends would then disagree
// permanently: new records would be taken for repeats, or would wait for ones that no longer exist.

// rewind starts a new epoch in each outbox, which notes the first number that may be used a second
// time.
func (tx *transaction) rewind(command *record.Rewind) {
	begin := func(target uint16) {
		key := keys.Outbox(nil, target)
		var outbox record.Outbox
		if tx.getMessage(key, &outbox); outbox.Epoch != command.Epoch {
			outbox.Epoch, outbox.EpochStart = command.Epoch, outbox.Written+1
			tx.putMessage(key, &outbox)
		}
	}
	for target := range uint16(command.Partitions) {
		if begin(target); command.Wide {
			begin(target | keys.Wide)
		}
	}
}

// realignInbox corrects an inbox's count after either end has been recovered. Otherwise it changes
// nothing.
func realignInbox(inbox *record.Inbox, handoffs *record.Handoffs) {
	if handoffs.Epoch != inbox.Epoch && handoffs.Epoch != 0 {
		inbox.Epoch, inbox.Applied = handoffs.Epoch, min(inbox.Applied, handoffs.EpochStart-1)
	}
	// A source skips only records that this partition has confirmed, so the gap was applied before
	// a recovery.
	if handoffs.First > inbox.Applied+1 {
		inbox.Applied = handoffs.First - 1
	}
}
