package accept

import (
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/raftlog"
)

// mostBatchWork is the number of deliveries that ends a command, so that others' events commit between a batch's.
const mostBatchWork = 512

// batchItem is a submission, and where its outcome goes.
type batchItem struct {
	submission *Submission
	outcome    *Outcome
}

// AcceptBatch commits the submissions of each partition in their order.
func (in *Intake) AcceptBatch(submissions []*Submission) []Outcome {
	outcomes := make([]Outcome, len(submissions))
	byPartition := map[uint16][]batchItem{}
	for i, submission := range submissions {
		number := submission.Channel.Partition
		byPartition[number] = append(byPartition[number], batchItem{submission, &outcomes[i]})
	}
	var partitions sync.WaitGroup
	for number, items := range byPartition {
		partitions.Go(func() { in.commitItems(number, items) })
	}
	partitions.Wait()
	return outcomes
}

func (in *Intake) commitItems(number uint16, items []batchItem) {
	for len(items) > 0 {
		stored, err := in.commitSome(number, items)
		if err != nil {
			// Going on would make the caller wait as long again, and put later events first.
			for _, item := range items {
				item.outcome.Err = err
			}
			return
		}
		items = items[stored:]
	}
}

// commitSome stores as many of the first items as make one command. It routes
// only those, since a wide fan-out makes each far larger than its body.
func (in *Intake) commitSome(number uint16, items []batchItem) (int, error) {
	var drafts []*draft
	var charge raftlog.Charge
	size := 0
	for size < record.ChunkBytes && charge.Work < mostBatchWork && len(drafts) < len(items) {
		d, err := in.draftEvent(items[len(drafts)].submission, nil)
		if err == nil {
			err = in.commitLeadingChunks(d)
		}
		if err != nil {
			return 0, err
		}
		drafts = append(drafts, d)
		size += d.acceptSize()
		charge.Work += d.charge().Work
	}
	charge.Owner = drafts[0].owner
	command := encodeBatch(drafts)
	var stored record.Receipts
	span := in.Tracer.Commit(&drafts[0].accept, len(drafts))
	err := in.proposeEncoded(number, charge, command, &stored)
	if span.End(err); err != nil {
		return 0, err
	}
	for i, receipt := range stored.Receipts {
		items[i].outcome.Receipt, items[i].outcome.Err = drafts[i].receipt(receipt)
		in.recycle(drafts[i])
	}
	return len(drafts), nil
}
