package partition

const (
	// memoBytes bounds each of a memo's two generations.
	memoBytes      = 4 << 20
	memoEntryBytes = 96
)

// memo remembers the stored values of records that are about to be read again,
// since a look-up in Pebble costs more than all else that a command does. It
// only ever says what the store would, so it cannot make replicas differ.
// The zero value is empty.
type memo[K comparable] struct {
	young, old map[K][]byte
	youngBytes int
}

func (m *memo[K]) get(key K) (value []byte, found bool) {
	if value, found = m.young[key]; !found {
		value, found = m.old[key]
	}
	return value, found
}

// put keeps value, which must never change.
func (m *memo[K]) put(key K, value []byte) {
	if m.young == nil || m.youngBytes > memoBytes {
		m.young, m.old, m.youngBytes = map[K][]byte{}, m.young, 0
	}
	m.remove(key)
	m.young[key] = value
	m.youngBytes += memoEntryBytes + len(value)
}

func (m *memo[K]) remove(key K) {
	if value, found := m.young[key]; found {
		m.youngBytes -= memoEntryBytes + len(value)
		delete(m.young, key)
	}
	delete(m.old, key)
}

// memos holds the records that every event's commits touch.
type memos struct {
	pending memo[deliveryID]
	queues  memo[QueueID]
	minutes memo[queueMinute]
	usages  memo[projectDay]
}

// sharedMessage can be decoded without copying its bytes and strings.
type sharedMessage interface {
	Message
	UnmarshalVTUnsafe([]byte) error
}

// recall decodes the record under key, which m knows as id.
func recall[K comparable](tx *transaction, m *memo[K], id K, key []byte, message sharedMessage) (found bool) {
	var err error
	if value, known := m.get(id); known {
		found, err = true, message.UnmarshalVTUnsafe(value)
	} else {
		found, err = tx.state.Message(key, message)
	}
	tx.fail(err)
	return found
}

// remember writes a record that recall will soon be asked for.
func remember[K comparable](tx *transaction, m *memo[K], id K, key []byte, message Message) {
	value := encode(message)
	tx.writes.add(setKey, key, value)
	m.put(id, value)
}
