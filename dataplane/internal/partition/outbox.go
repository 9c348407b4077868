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
	realign(inbox, handoffs)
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
