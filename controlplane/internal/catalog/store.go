package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2"
	"github.com/tidwall/btree"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
)

const digestSize = 16

// store is the stored state together with uncommitted writes. Its first failure is kept in err and makes the
// whole transaction fail, so that callers need not check each read.
type store struct {
	base   pebble.Reader
	writes btree.Map[string, []byte] // nil deletes the key
	err    error
}

func (s *store) fail(err error) {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("reading the catalog: %w", err)
	}
}

// get returns a key's value, or nil if there is none.
func (s *store) get(key string) []byte {
	if value, written := s.writes.Get(key); written {
		return value
	}
	value, closer, err := s.base.Get([]byte(key))
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			s.fail(err)
		}
		return nil
	}
	defer closer.Close()
	return present(value)
}

// scan yields the keys from start up to end in order. The loop may write.
func (s *store) scan(start, end string) iter.Seq2[string, []byte] {
	start = max(start, "\x01") // lower keys are raftlog's own
	return func(yield func(string, []byte) bool) {
		stored, err := s.base.NewIter(&pebble.IterOptions{LowerBound: []byte(start), UpperBound: []byte(end)})
		if err != nil {
			s.fail(err)
			return
		}
		defer func() { s.fail(stored.Close()) }()
		stored.First()
		for from := start; ; {
			key, value := s.firstWrite(from, end)
			if stored.Valid() && string(stored.Key()) <= key {
				if string(stored.Key()) < key {
					key, value = string(stored.Key()), present(stored.Value())
				}
				stored.Next()
			}
			if key == end || value != nil && !yield(key, value) {
				return
			}
			from = after(key)
		}
	}
}

// firstWrite returns the first written key from start on, or end if none is
// before that.
func (s *store) firstWrite(start, end string) (key string, value []byte) {
	key = end
	s.writes.Ascend(start, func(k string, v []byte) bool {
		if k < end {
			key, value = k, v
		}
		return false
	})
	return key, value
}

// digest hashes a key's value or, given an end, everything in a range.
func (s *store) digest(key, end string) []byte {
	if end == "" {
		value := s.get(key)
		if value == nil {
			return nil
		}
		sum := sha256.Sum256(value)
		return sum[:digestSize]
	}
	hash := sha256.New()
	for key, value := range s.scan(key, end) {
		hash.Write(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(key))), uint64(len(value))))
		hash.Write([]byte(key))
		hash.Write(value)
	}
	return hash.Sum(nil)[:digestSize]
}

// readsUnchanged reports whether everything that part read still has the same value.
func (s *store) readsUnchanged(part *record.Part) bool {
	for _, read := range part.Reads {
		if !bytes.Equal(read.Digest, s.digest(string(read.Key), string(read.End))) {
			return false
		}
	}
	return true
}

// index returns the log index of the last command in the stored state.
func (s *store) index() uint64 {
	index, _ := binary.Uvarint(s.get(indexKey))
	return index
}

// present copies a value so that an empty one is not taken for an absent one.
func present(value []byte) []byte { return append([]byte{}, value...) }

// after returns the lowest key above key.
func after(key string) string { return key + "\x00" }

// prefixEnd returns the lowest key above all that start with prefix.
func prefixEnd(prefix string) string {
	end := []byte(prefix)
	for i := len(end) - 1; i >= 0; i-- {
		if end[i]++; end[i] != 0 {
			return string(end[:i+1])
		}
	}
	return "\xff"
}
