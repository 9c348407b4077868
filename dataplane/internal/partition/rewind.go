package partition

import (
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// A partition that is recovered from a minority may have forgotten the end of
// its log, while other partitions remember what it handed them and what they
// handed it. Left alone, the counts at the two ends would disagree for good: new
// records would be taken for repeats, or wait for ones that no longer exist.

// rewind marks where the numbers that may be used a second time begin.
func (tx *transaction) rewind(command *record.Rewind) {
	for target := range uint16(command.Partitions) {
		key := keys.Outbox(nil, target)
		var outbox record.Outbox
		if tx.getMessage(key, &outbox); outbox.Epoch != command.Epoch {
			outbox.Epoch, outbox.EpochStart = command.Epoch, outbox.Written+1
			tx.putMessage(key, &outbox)
		}
	}
}

// realign changes nothing unless one of the two ends has been recovered.
func realign(inbox *record.Inbox, handoffs *record.Handoffs) {
	if handoffs.Epoch != inbox.Epoch && handoffs.Epoch != 0 {
		inbox.Epoch, inbox.Applied = handoffs.Epoch, min(inbox.Applied, handoffs.EpochStart-1)
	}
	// A source passes over only what this partition has told it is applied.
	if handoffs.First > inbox.Applied+1 {
		inbox.Applied = handoffs.First - 1
	}
}
