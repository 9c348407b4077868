package partition

import "cmp"

const (
	defaultGenerationBytes = 4 << 20
	cacheEntryBytes        = 96
)

// cache keeps the stored values of records that will soon be read again, since a look-up in Pebble
// is the most costly part of a command. It always agrees with the store, so it cannot make replicas
// differ. The zero value is empty.
type cache[K comparable] struct {
	young, old map[K][]byte
	youngBytes int
}

func (c *cache[K]) get(key K) (value []byte, found bool) {
	if value, found = c.young[key]; !found {
		value, found = c.old[key]
	}
	return value, found
}

// put keeps value, which must never change. generationBytes bounds each of the two generations.
func (c *cache[K]) put(key K, value []byte, generationBytes int) {
	if c.young == nil || c.youngBytes > generationBytes {
		c.young, c.old, c.youngBytes = map[K][]byte{}, c.young, 0
	}
	c.remove(key)
	c.young[key] = value
	c.youngBytes += cacheEntryBytes + len(value)
}

func (c *cache[K]) remove(key K) {
	if value, found := c.young[key]; found {
		c.youngBytes -= cacheEntryBytes + len(value)
		delete(c.young, key)
	}
	delete(c.old, key)
}

// caches has one cache for each kind of record that every event's commits touch.
type caches struct {
	pending cache[deliveryID]
	queues  cache[QueueID]
	minutes cache[queueMinute]
	usages  cache[projectDay]

	generationBytes int // Zero means the default.
}

// LimitCaches bounds each generation of the machine's caches. It changes no result.
func (m *Machine) LimitCaches(bytes int) { m.tx.caches.generationBytes = bytes }

// sharedMessage can be decoded without copying its bytes and strings.
type sharedMessage interface {
	Message
	UnmarshalVTUnsafe([]byte) error
}

// readCached decodes a record from the cache, where it is under id, or else from the store.
func readCached[K comparable](tx *transaction, c *cache[K], id K, key []byte, message sharedMessage) (found bool) {
	var err error
	if value, known := c.get(id); known {
		found, err = true, message.UnmarshalVTUnsafe(value)
	} else {
		found, err = tx.state.Message(key, message)
	}
	tx.fail(err)
	return found
}

// writeCached writes a record to the store and to the cache, and returns its encoding.
func writeCached[K comparable](tx *transaction, c *cache[K], id K, key []byte, message Message) []byte {
	value := encode(message)
	tx.writes.add(setKey, key, value)
	c.put(id, value, cmp.Or(tx.caches.generationBytes, defaultGenerationBytes))
	return value
}
