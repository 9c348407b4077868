package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

const (
	// sendBytes bounds the payloads that one step reads or copies.
	sendBytes = 4 << 20
	// payloadsAtOnce bounds the reads and copies that one step has under way.
	payloadsAtOnce = 32
)

var (
	errBehind    = errors.New("this node's configuration is behind that of the deliveries")
	errNoPayload = errors.New("a match's partition does not have its payload")
)

// planSending fills in a step that makes the deliveries of the sources' next matches.
func (w *worker) planSending(ctx context.Context, step *record.Step, sel *selection, sources []uint16) error {
	cursor := step.Cursor
	matches, err := w.nextMatches(ctx, sel, sources, cursor)
	if err != nil {
		return err
	}
	if len(matches) == 0 {
		cursor.Phase = record.Phase_PHASE_COMPLETED
		return nil
	}
	if err := w.checkDeleted(sel, matches); err != nil {
		return err
	}
	var decided decision
	var recipients []*record.Recipient
	// A match whose payload turns out to be gone is counted as expired in the next round.
	for again := true; again; again = errors.Is(err, errNoPayload) {
		step.Counts = new(record.Counts)
		if decided, err = w.decide(ctx, sel, matches, step.Counts); err == nil {
			recipients, err = w.recipients(ctx, sel.Project, decided.resends)
		}
	}
	if err != nil {
		return err
	}
	cursor.Pending, step.Counts.Pending = cursor.Pending+step.Counts.Pending, 0
	cursor.ToResolve = decided.resolved
	now := w.Clock.Now()
	for i, r := range decided.resends {
		recipients[i].Delivery = w.IDs.New(now, uint16(recipients[i].Partition)).Bytes()
		template := r.CopyOfEvent()
		// A due time puts it in the list of retries, which takes turns with that of new events.
		template.Replay, template.ReplayOf, template.DueMs = sel.ID[:], r.id.Bytes(), now.UnixMilli()
		template.InOutcomes = w.Table.ClusterVersion() >= routing.VersionOutcomes
		step.Resends = append(step.Resends, &record.Enqueue{
			Project: sel.Project[:], Template: template, Recipients: recipients[i : i+1], CatalogIndex: w.Table.Index(),
		})
		if r.isSkipped() {
			cursor.Skipped++
			continue
		}
		cursor.MaySkip = cursor.MaySkip || r.FilterDeferred || r.endpoint != nil && r.endpoint.Transform != "" || keepsNoBacklog(r.endpoint)
		// The step itself resolves an original that is in this partition.
		if r.unresolved && r.partition() != w.number {
			cursor.ToResolve = append(cursor.ToResolve, r.id.Bytes())
		}
	}
	return nil
}

// nextMatches returns one batch, and moves the cursor past it.
func (w *worker) nextMatches(ctx context.Context, sel *selection, sources []uint16, cursor *record.Cursor) (matches []match, err error) {
	stored, err := w.storedMatches(ctx, sources, &record.MatchesQuery{
		Project: sel.Project[:], Operation: sel.ID[:], After: cursor.Match, Limit: partition.FanOutBatch,
	})
	size := 0
	for _, next := range stored {
		m := match{id: keys.LastID(next.Key), Delivery: next.Delivery, unresolved: next.Unresolved}
		matches, cursor.Match = append(matches, m), next.Key
		endpoint := w.Table.Endpoint(cmp.Or(sel.to, ids.FromBytes(m.Queue)))
		if endpoint != nil && (endpoint.Ordered() || endpoint.Partition != m.partition()) {
			size += int(m.PayloadBytes)
		}
		if size >= sendBytes {
			break
		}
	}
	return matches, err
}

// checkDeleted makes sure that the endpoints which the table lacks have been deleted. It fails
// with errBehind if one may have been created after the table's last update.
func (w *worker) checkDeleted(sel *selection, matches []match) error {
	index := w.Table.Index()
	return w.replica.Read(func(store partition.Reader) error {
		for _, m := range matches {
			if !sel.to.IsZero() || m.IsJob() || w.Table.Endpoint(ids.FromBytes(m.Queue)) != nil {
				continue
			}
			var queue record.Queue
			if _, err := store.Message(keys.With(keys.Queues(nil, sel.Project), ids.FromBytes(m.Queue)), &queue); err != nil {
				return err
			}
			if index < queue.CatalogIndex {
				return errBehind
			}
		}
		return nil
	})
}

// recipients returns a recipient for each resend, once its payload is in this partition.
// It marks the matches that have no payload as expired, and then fails with errNoPayload.
func (w *worker) recipients(ctx context.Context, project ids.ID, resends []resend) ([]*record.Recipient, error) {
	recipients := make([]*record.Recipient, len(resends))
	var group errgroup.Group
	group.SetLimit(payloadsAtOnce)
	for i, r := range resends {
		if r.endpoint == nil {
			recipients[i] = &record.Recipient{Queue: r.Queue, Partition: uint32(r.partition())}
			continue
		}
		group.Go(func() error {
			var payload record.Payload
			if r.endpoint.Ordered() || r.partition() != w.number {
				encoded, err := w.localPayload(ctx, project, r.match)
				if encoded == nil && err == nil {
					r.PayloadDeadlineMs = 0
					return errNoPayload
				}
				if err = errors.Join(err, payload.UnmarshalVTUnsafe(encoded), payload.Expand(new([]byte))); err != nil {
					return err
				}
			}
			recipients[i] = w.Table.LaterRecipient(r.endpoint, r.Delivery, &payload)
			recipients[i].Skip, recipients[i].FilterDeferred = r.skip, r.FilterDeferred
			return nil
		})
	}
	return recipients, group.Wait()
}

// localPayload returns a match's encoded payload, or nil if it is gone. If only the
// match's own partition has it, it is first copied to this one.
func (w *worker) localPayload(ctx context.Context, project ids.ID, m match) (encoded []byte, err error) {
	err = w.replica.Read(func(store partition.Reader) (err error) {
		encoded, err = store.Payload(m.Delivery)
		return err
	})
	if encoded != nil || err != nil || m.partition() == w.number {
		return encoded, err
	}
	if encoded, err = w.remotePayload(ctx, m); len(encoded) == 0 {
		return nil, err
	}
	chunk := &record.Chunk{Event: m.Event, PayloadDeadlineMs: m.PayloadDeadlineMs}
	for chunk.Data = range slices.Chunk(encoded, record.ChunkBytes) {
		if err := w.commitInTurn(ctx, project, len(chunk.Data), &record.Command{Kind: &record.Command_Chunk{Chunk: chunk}}); err != nil {
			return nil, err
		}
		chunk.Number++
	}
	return encoded, err
}
