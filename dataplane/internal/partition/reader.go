package partition

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Reader reads a partition's records. The caller may keep what it returns. A record that does not
// exist is returned as nil.
type Reader struct{ Store pebble.Reader }

// Value calls use with a key's value, which is valid only during the call.
func (r Reader) Value(key []byte, use func(value []byte) error) (found bool, err error) {
	value, closer, err := r.Store.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if len(value) == 0 {
		// Pebble returns a value that it could not read from a blob file as an empty one, and gives the error only on closing.
		if err := closer.Close(); err != nil {
			return false, err
		}
		return true, use([]byte{})
	}
	defer closer.Close()
	return true, use(value)
}

// Message decodes a key's value into message.
func (r Reader) Message(key []byte, message Message) (found bool, err error) {
	return r.Value(key, func(value []byte) error { return message.UnmarshalVT(value) })
}

// Scan visits the keys from start up to but not including end, in order, until
// visit returns false. Its arguments are valid only during the call.
func (r Reader) Scan(start, end []byte, visit func(key, value []byte) (more bool, err error)) error {
	return r.scan(start, end, (*pebble.Iterator).Next, visit)
}

// ScanCounters is Scan for keys that every commit writes again. It jumps over their old
// versions, where Scan would step through them all.
func (r Reader) ScanCounters(start, end []byte, visit func(key, value []byte) error) error {
	return r.scan(start, end, (*pebble.Iterator).NextPrefix, func(key, value []byte) (bool, error) { return true, visit(key, value) })
}

func (r Reader) scan(start, end []byte, next func(*pebble.Iterator) bool, visit func(key, value []byte) (more bool, err error)) (err error) {
	iterator, err := r.Store.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iterator.Close()) }()
	for valid := iterator.First(); valid; valid = next(iterator) {
		value, err := iterator.ValueAndErr()
		if err != nil {
			return err
		}
		if more, err := visit(iterator.Key(), value); !more || err != nil {
			return err
		}
	}
	return nil
}

// Delivery reads a delivery.
func (r Reader) Delivery(project, id ids.ID) (*record.Delivery, error) {
	delivery := new(record.Delivery)
	if found, err := r.Message(keys.With(keys.Deliveries(nil, project), id), delivery); !found || err != nil {
		return nil, err
	}
	return delivery, nil
}

// Chunk appends one part of a delivery's payload to dst.
func (r Reader) Chunk(dst []byte, of *record.Delivery, number int) (_ []byte, found bool, err error) {
	found, err = r.Value(keys.Chunk(nil, of.PayloadDeadlineMs, ids.FromBytes(of.Event), number), func(chunk []byte) error {
		dst = append(dst, chunk...)
		return nil
	})
	return dst, found, err
}

// Payload reads the encoded payload of a delivery. Only the delivery's event,
// payload deadline and payload size need be set.
func (r Reader) Payload(of *record.Delivery) (payload []byte, err error) {
	payload = make([]byte, 0, of.PayloadBytes)
	for number := range record.LastChunk(of.PayloadBytes) + 1 {
		var found bool
		if payload, found, err = r.Chunk(payload, of, number); !found || err != nil {
			return nil, err
		}
	}
	return payload, nil
}

// Queues visits the state of every queue whose key starts with prefix.
func (r Reader) Queues(prefix []byte, visit func(QueueID, *record.Queue)) error {
	return r.Scan(prefix, keys.End(prefix), func(key, value []byte) (bool, error) {
		state := new(record.Queue)
		if err := state.UnmarshalVT(value); err != nil {
			return false, err
		}
		visit(QueueID{Project: keys.Project(key), Queue: keys.LastID(key)}, state)
		return true, nil
	})
}

// Neighbors calls read with a Reader for about count keys that lie close together and are read in
// order. That Reader moves one iterator from key to key, which is faster than separate look-ups.
func (r Reader) Neighbors(count int, read func(Reader) error) error {
	const minKeysForIterator = 8
	if count < minKeysForIterator {
		return read(r)
	}
	iterator, err := r.Store.NewIter(nil)
	if err != nil {
		return err
	}
	return errors.Join(read(Reader{&iteratorReader{r.Store, iterator}}), iterator.Close())
}

type iteratorReader struct {
	pebble.Reader
	iterator *pebble.Iterator
}

// Get implements pebble.Reader. The value is valid until the next call.
func (s *iteratorReader) Get(key []byte) ([]byte, io.Closer, error) {
	return valueAt(s.iterator, s.iterator.SeekGE(key) && bytes.Equal(s.iterator.Key(), key))
}

// valueAt returns what Get would, for an iterator that has sought a key.
func valueAt(iterator *pebble.Iterator, found bool) ([]byte, io.Closer, error) {
	if !found {
		return nil, nil, cmp.Or(iterator.Error(), pebble.ErrNotFound)
	}
	value, err := iterator.ValueAndErr()
	return value, nothingToClose, err
}

var nothingToClose = io.NopCloser(nil)
