package intake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/ingest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
)

const (
	// holdLimit is how long a submission waits out an election.
	holdLimit = 5 * time.Second
	// chunksInFlight keeps one large payload from filling a partition's buffer.
	chunksInFlight = 2
)

// ErrDiskLow refuses new events while accepted ones can still be worked off.
var ErrDiskLow = errors.New("this node's disk is nearly full")

var errExpired = errors.New("its payload expired before it was committed: payload_retention is too short, or the nodes' clocks disagree")

// Accept returns once the event is on a majority of its partition's replicas.
func (in *Intake) Accept(submission *ingest.Submission) (ingest.Receipt, error) {
	d, err := in.draftEvent(submission, nil)
	if err != nil {
		return ingest.Receipt{}, err
	}
	return in.commit(d)
}

// AcceptJob is Accept for a job.
func (in *Intake) AcceptJob(job *ingest.Job) (ingest.Receipt, error) {
	d, err := in.draftJob(job)
	if err != nil {
		return ingest.Receipt{}, err
	}
	return in.commit(d)
}

func (d *draft) command() *record.Command {
	return &record.Command{Kind: &record.Command_Accept{Accept: &d.accept}}
}

func (d *draft) receipt(stored *record.Receipt) (ingest.Receipt, error) {
	if stored.Expired {
		return ingest.Receipt{}, errExpired
	}
	if len(stored.DuplicateOf) == 0 {
		return ingest.Receipt{ID: d.id}, nil
	}
	return ingest.Receipt{ID: ids.FromBytes(stored.DuplicateOf), Duplicate: true, ContentDiffers: stored.ContentDiffers}, nil
}

func (in *Intake) commit(d *draft) (ingest.Receipt, error) {
	if err := in.commitLeadingChunks(d); err != nil {
		return ingest.Receipt{}, err
	}
	var stored record.Receipt
	if err := in.propose(d.id.Partition(), d.command(), &stored); err != nil {
		return ingest.Receipt{}, err
	}
	return d.receipt(&stored)
}

// commitLeadingChunks stores all of a payload but the chunk that its event
// carries. If the event never follows, retention removes them like any others.
func (in *Intake) commitLeadingChunks(d *draft) error {
	last := record.LastChunk(d.event.PayloadBytes)
	if last == 0 {
		return nil
	}
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(chunksInFlight)
	for number := 0; number < last && ctx.Err() == nil; number++ {
		group.Go(func() error {
			return in.propose(d.id.Partition(), &record.Command{Kind: &record.Command_Chunk{Chunk: &record.Chunk{
				Event:             d.id[:],
				PayloadDeadlineMs: d.event.PayloadDeadlineMs,
				Number:            uint32(number),
				Data:              d.payload.chunk(number),
			}}}, new(record.Receipt))
		})
	}
	return group.Wait()
}

func (in *Intake) propose(number uint16, command *record.Command, answer partition.Message) error {
	if in.Host.DiskLow() {
		return ErrDiskLow
	}
	ctx, cancel := context.WithTimeout(context.Background(), holdLimit)
	defer cancel()
	span := in.Tracer.Commit(command)
	result, err := in.Host.Propose(ctx, partition.GroupOf(number), command.Encode())
	span.End(err)
	if err != nil {
		return fmt.Errorf("partition %d: %w", number, err)
	}
	return answer.UnmarshalVT(result)
}
