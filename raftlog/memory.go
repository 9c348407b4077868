package raftlog

import (
	"cmp"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Pebble grows a store's memtable up to a size that is fixed when the store opens, and never shrinks it. So the
// node's budget is divided by the number of replicas that it expects, each time that one starts.
const (
	// DefaultMemTableBudget is the default of Config.MemTableBudget.
	DefaultMemTableBudget = 256 << 20
	// FullMemTableBytes is the size past which a memtable gains nothing.
	FullMemTableBytes  = 24 << 20
	leastMemTableBytes = 512 << 10
	smallMemTableBytes = 1 << 20
	// logCacheDivisor gives the size of a replica's cache of log entries, from that of its memtable.
	logCacheDivisor = 8

	blockCacheBytes = 24 << 20
	// MaxMemTableBudget is the most that the block cache can make room for.
	MaxMemTableBudget = cacheUnits * cacheUnitBytes / 2
	// openTables is how many tables and blob files all states keep open together.
	openTables = 4096
)

// ExpectReplicas says among how many replicas to divide Config.MemTableBudget, leaving out small ones. Those
// that are running keep their shares.
func (h *Host) ExpectReplicas(count int) { h.expectedReplicas.Store(int64(count)) }

// MemTableBytes returns the size of the memtable of a replica that starts now.
func (h *Host) MemTableBytes() int {
	share := cmp.Or(h.config.MemTableBudget, DefaultMemTableBudget) / max(h.expectedReplicas.Load(), 1)
	return int(min(max(share, leastMemTableBytes), FullMemTableBytes))
}

// blockCache is the cache that all states share. Pebble counts memtables against
// it, so a fixed size would leave no room for blocks on a node with many groups.
// It is therefore made huge with all the excess reserved, and each open state
// releases the part that its memtables will take.
type blockCache struct {
	*pebble.Cache
	mu sync.Mutex
	// units are the reservations that are left. Each is of cacheUnitBytes.
	units []func()
}

const (
	cacheUnitBytes = 1 << 20
	cacheUnits     = 8 << 10
)

func newBlockCache() *blockCache {
	c := &blockCache{Cache: pebble.NewCache(blockCacheBytes + cacheUnits*cacheUnitBytes)}
	c.reserve(cacheUnits)
	return c
}

func (c *blockCache) reserve(units int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for range units {
		c.units = append(c.units, c.Reserve(cacheUnitBytes))
	}
}

// grow makes room for one state's two memtables, until shrink is called.
func (c *blockCache) grow(memTableBytes int) (shrink func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	units := min((2*memTableBytes+cacheUnitBytes-1)/cacheUnitBytes, len(c.units))
	for _, release := range c.units[len(c.units)-units:] {
		release()
	}
	c.units = c.units[:len(c.units)-units]
	return func() { c.reserve(units) }
}
