package httpapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
)

// readDefaults reads the headers of a publish from the batch request.
func (b *batch) readDefaults() *refusal {
	if r := b.server.readPublishHeaders(&b.defaults, b.received, b.exchange.project); r != nil {
		return r
	}
	if key := b.defaults.IdempotencyKey; key != "" {
		// The body is part of the key, so that a batch of only the failed items, sent under the
		// same header, is not taken for the first one.
		sum := sha256.Sum256(fmt.Appendf(nil, "%x %s", sha256.Sum256(b.exchange.body.bytes), key))
		b.defaults.IdempotencyKey = fmt.Sprintf("batch-%x", sum[:16])
	}
	return nil
}

// applyDefaults fills in what the item that was read last leaves unset.
func (b *batch) applyDefaults(item *accept.Submission, m *itemMembers) {
	item.Type = cmp.Or(item.Type, b.defaults.Type)
	item.OrderingKey = cmp.Or(item.OrderingKey, b.defaults.OrderingKey)
	if m.deliverAt.absent() {
		item.DeliverAt = b.defaults.DeliverAt
	}
	if item.IdempotencyKey == "" && b.defaults.IdempotencyKey != "" {
		item.IdempotencyKey = fmt.Sprint(b.defaults.IdempotencyKey, "-", len(b.items))
	}
}
