package catalog

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
)

// maxNearChannel is how many endpoints share their channel's partition, where they need
// no hand-off. Later ones are spread, so that a wide fan-out uses every leader.
const maxNearChannel = 64

// partitionCount is never 0, so that it can be divided by.
func (tx *Tx) partitionCount() uint32 { return uint32(max(tx.Partitions(), 1)) }

func (tx *Tx) nextPartition(counter *atomic.Uint32) uint32 {
	return counter.Add(1) % tx.partitionCount()
}

func (tx *Tx) anyPartition() uint32 { return rand.N(tx.partitionCount()) }

// placeEndpoint chooses the partition of a new endpoint with the given channels.
func (tx *Tx) placeEndpoint(channels []string) uint32 {
	if len(channels) > 0 && !tx.isFull(channels[0]) {
		return load[record.Channel](tx, channels[0]).GetSettings().GetPartition()
	}
	return tx.nextPartition(&tx.catalog.nextEndpoint)
}

// isFull reports whether a channel has maxNearChannel subscribers. Its read is not recorded, because the
// answer is only advice and must not make two subscriptions to one channel conflict.
func (tx *Tx) isFull(channel string) bool {
	prefix, count := subscriberPrefix(channel), 0
	for range tx.store.scan(prefix, prefixEnd(prefix)) {
		if count++; count == maxNearChannel {
			return true
		}
	}
	return false
}

// checkPartition judges a partition that the user chose, where the object had old.
func (tx *Tx) checkPartition(chosen, old *uint32) error {
	switch {
	case chosen == nil:
	case old != nil && *chosen != *old:
		return invalid("partition", "is %d and cannot be changed", *old)
	case old == nil && *chosen >= tx.partitionCount():
		return invalid("partition", "must be from 0 to %d, not %d", tx.partitionCount()-1, *chosen)
	}
	return nil
}
