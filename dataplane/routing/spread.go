package routing

import (
	"encoding/binary"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Spread reports whether the channel's events are committed in all partitions.
func (c *Channel) Spread() bool { return c.spreadPartitions > 0 }

// PartitionOf returns where a spread channel commits the events with an ordering or idempotency key.
// It stays the same when partitions are added, and is part of the stored format.
func (c *Channel) PartitionOf(key string) uint16 {
	hash := ids.Digest(c.ID[:], []byte(key))
	return uint16(binary.BigEndian.Uint32(hash[:]) % uint32(c.spreadPartitions))
}

// Limited reports whether every attempt must be counted by the endpoint's own partition.
func (e *Endpoint) Limited() bool {
	return e.MaxConcurrency > 0 || e.RatePerSecond > 0 || e.Interval > 0 || e.CircuitBreaker
}

// SpreadCannotKeep describes an endpoint's ordering if a spread channel cannot keep it, and otherwise returns "".
// Such a channel keeps together only the events to which their publisher gave the same key.
func SpreadCannotKeep(endpoint *hookwheelv1.Endpoint) string {
	switch {
	case endpoint.GetOrdering() == hookwheelv1.Ordering_ORDERING_FIFO:
		return "one order for all events"
	case endpoint.GetOrderingKey().GetSource() != nil:
		return "order by a key from a header or the body"
	}
	return ""
}

// recipientOn places a delivery in the endpoint's own partition, unless it keeps order on a spread
// channel. The lane of an ordering key is then in that key's partition, whatever limits the endpoint
// gains or loses, so that nothing can overtake.
func (e *Endpoint) recipientOn(channel *Channel, payload *record.Payload) *record.Recipient {
	recipient := e.Recipient(channel.ID, payload)
	if channel.Spread() && e.followsKey(payload) {
		number := channel.PartitionOf(payload.OrderingKey)
		recipient.Partition, recipient.LaneMoved = uint32(number), (channel.SpreadLater || e.SpreadLater) && number != e.Partition
	}
	return recipient
}

// followsKey reports whether a spread channel would put the lane of a payload in the partition of its ordering key.
func (e *Endpoint) followsKey(payload *record.Payload) bool {
	return e.Spread && payload.OrderingKey != "" && e.ordering == hookwheelv1.Ordering_ORDERING_FIFO_PER_KEY && e.orderingKey == Extractor{}
}

// FirstRecipient says how the first delivery is to be made of an event that is committed in the given partition.
func (e *Endpoint) FirstRecipient(channel *Channel, number uint16, payload *record.Payload) *record.Recipient {
	recipient := e.recipientOn(channel, payload)
	if e.Spread && channel.Spread() && !e.Ordered() && !e.Limited() {
		recipient.Partition = uint32(number)
	}
	return recipient
}

// LaterRecipient says how a replay's or a failover's delivery is to be made. Its partition does not depend
// on which one asks, so that one partition sees all such deliveries of an event to an endpoint.
func (t *Table) LaterRecipient(e *Endpoint, of *record.Delivery, payload *record.Payload) (recipient *record.Recipient) {
	id := ids.FromBytes(of.Channel)
	if channel := t.Channel(id); channel != nil {
		recipient = e.recipientOn(channel, payload)
	} else if recipient = e.Recipient(id, payload); e.followsKey(payload) {
		// The channel is deleted. If it was spread, the event is in its key's partition, and so is the lane.
		// If not, the lane moves there behind what the endpoint's own partition has of it.
		number := ids.FromBytes(of.Event).Partition()
		recipient.Partition, recipient.LaneMoved = uint32(number), number != e.Partition
	}
	recipient.Spread = e.Spread
	return recipient
}
