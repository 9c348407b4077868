package partition

import (
	"bytes"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// accept stores an event and routes it. The receipt is nil unless the event is
// a duplicate of another, or comes too late.
func (tx *transaction) accept(command *record.Accept) *record.Receipt {
	project, id, event := ids.FromBytes(command.Project), ids.FromBytes(command.Id), command.Event
	if tx.swept(event.PayloadDeadlineMs) {
		tx.changes.WakeSweeper = true         // A wrong clock may have moved the horizon.
		return &record.Receipt{Expired: true} // If this is a repeat, nothing is left to tell by.
	}
	if tx.hasEvent(project, id, event) {
		return nil // The command is a repeat, after an unknown outcome.
	}
	if event.IdempotencyKey != "" {
		if receipt := tx.claimKey(project, id, command); receipt != nil {
			return receipt
		}
	}
	if command.OnlyDuplicate {
		return nil
	}

	for n, recipient := range command.Recipients {
		event.AddRecipient(recipient)
		recipient.Delivery = id.Derive(uint32(n), uint16(recipient.Partition)).Bytes()
	}
	tx.newEvents[id] = struct{}{}
	tx.track(project, id, event.PayloadDeadlineMs, event.HistoryDeadlineMs)
	tx.meterAccept(project, id, command)
	tx.noteAccept(project, id, event)
	if key := tx.eventKey(project, id, event); event.IdempotencyKey != "" {
		tx.putMessage(key, event) // A duplicate may follow in this transaction.
	} else {
		tx.setMessage(key, event)
	}
	if !event.IsJob() {
		tx.changes.Events = append(tx.changes.Events, EventID{project, id})
		tx.set(keys.With(keys.ChannelEvents(tx.scratch(), project, ids.FromBytes(event.Channel)), id), nil)
	}
	tx.putChunk(event.PayloadDeadlineMs, id, record.LastChunk(event.PayloadBytes), command.LastChunk)

	tx.route(&record.Enqueue{
		Project:      command.Project,
		Recipients:   command.Recipients,
		CatalogIndex: command.CatalogIndex,
		LastChunk:    command.LastChunk,
		Template: &record.Delivery{
			Event:             command.Id,
			Channel:           event.Channel,
			EventType:         event.Type,
			PayloadDeadlineMs: event.PayloadDeadlineMs,
			HistoryDeadlineMs: event.HistoryDeadlineMs,
			PayloadBytes:      event.PayloadBytes,
			DueMs:             event.DueMs,
			Trace:             command.Trace,
		},
	})
	return nil
}

func (tx *transaction) acceptBatch(batch *record.AcceptBatch) *record.Receipts {
	receipts := &record.Receipts{Receipts: make([]*record.Receipt, len(batch.Accepts))}
	for i, command := range batch.Accepts {
		receipts.Receipts[i] = tx.accept(command) // Nil encodes as an empty receipt.
	}
	return receipts
}

func (tx *transaction) eventKey(project, id ids.ID, event *record.Event) []byte {
	if event.IsJob() {
		return keys.With(keys.Jobs(tx.scratch(), project), id)
	}
	return keys.With(keys.Events(tx.scratch(), project), id)
}

func (tx *transaction) hasEvent(project, id ids.ID, event *record.Event) bool {
	if _, found := tx.newEvents[id]; found {
		return true
	}
	// Ids mostly arrive in order, which spares most events this read.
	return id.Compare(tx.highestEvent) <= 0 && tx.get(tx.eventKey(project, id, event)) != nil
}

func (tx *transaction) writeHighestEvent() {
	before := tx.highestEvent
	for id := range tx.newEvents {
		if id.Compare(tx.highestEvent) > 0 {
			tx.highestEvent = id
		}
	}
	if tx.highestEvent != before {
		tx.set(keys.HighestEvent(tx.scratch()), tx.highestEvent[:])
	}
}

func (tx *transaction) putChunk(deadlineMS int64, event ids.ID, number int, data []byte) {
	if !tx.swept(deadlineMS) {
		tx.setShared(keys.Chunk(tx.scratch(), deadlineMS, event, number), data)
	}
}

// claimKey gives the event its idempotency key, or returns a receipt that
// names the event which holds it.
func (tx *transaction) claimKey(project, id ids.ID, command *record.Accept) *record.Receipt {
	event := command.Event
	receiptKey := keys.Receipt(nil, event.PayloadDeadlineMs, id)
	receipt := new(record.Receipt)
	if tx.getMessage(receiptKey, receipt) {
		return receipt // A repeat of this very command is not one more duplicate.
	}

	scope := project
	if !event.IsJob() {
		scope = ids.FromBytes(event.Channel)
	}
	key := keys.With(keys.Idempotency(nil, project, event.IdempotencyKey), scope)
	var holder record.Idempotency
	if !tx.getMessage(key, &holder) || holder.DeadlineMs <= id.UnixMilli() || tx.swept(holder.DeadlineMs) {
		if command.OnlyDuplicate {
			return nil
		}
		if len(holder.Event) > 0 {
			tx.eraseKeyText(key, &holder)
		}
		tx.putMessage(key, &record.Idempotency{Event: command.Id, DeadlineMs: event.PayloadDeadlineMs, ContentHash: command.ContentHash})
		tx.set(keys.KeyExpiry(tx.scratch(), event.PayloadDeadlineMs, id), key)
		return nil
	}

	tx.changes.Work.Duplicates++
	receipt.DuplicateOf = holder.Event
	receipt.ContentDiffers = !bytes.Equal(holder.ContentHash, command.ContentHash)
	tx.putMessage(receiptKey, receipt)
	tx.mark(project, id, event.PayloadDeadlineMs, false)
	var original record.Event
	if originalKey := tx.eventKey(project, ids.FromBytes(holder.Event), event); tx.getMessage(originalKey, &original) {
		original.Duplicates++
		tx.putMessage(originalKey, &original)
	}
	return receipt
}
