package partition

import (
	"bytes"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
)

// A filter tells cheaply that a table lacks a key, but only while it is in Pebble's cache: it is far
// larger than the block that it saves reading. So the filters of the lowest level, which are most of
// them, are used only while what they load from disk stays within this allowance.
const (
	filterBytesPerRead = 2 << 10
	mostFilterBytes    = 32 << 20
)

// reads makes a transaction's look-ups. Most of them are for keys that are absent, such as new idempotency keys.
// Pebble's Get would open each level's tables anew every time, and read a block of the lowest level. One
// iterator for each kind of key keeps the tables open, and asks their filters.
type reads struct {
	pebble.Reader
	open []kindIterator
	// filterDebt is how many bytes filters have loaded beyond what the reads have earned.
	filterDebt int64
}

type kindIterator struct {
	*pebble.Iterator
	kind        byte
	usesFilters bool
	// The store has no key from gapStart up to gapEnd. They are set only by a look-up in order.
	gapStart, gapEnd []byte
}

// Get implements pebble.Reader. The value is valid until the next call.
func (r *reads) Get(key []byte) ([]byte, io.Closer, error) {
	iterator, err := r.iteratorOf(key[0])
	if err != nil {
		return nil, nil, err
	}
	r.filterDebt = max(r.filterDebt-filterBytesPerRead, 0)
	if keys.IsLookedUpInOrder(key) {
		return valueAt(iterator.Iterator, iterator.seekInOrder(key))
	}
	return valueAt(iterator.Iterator, iterator.SeekPrefixGE(key))
}

// seekInOrder learns from each miss how far the next key is, which answers the look-ups that follow.
func (i *kindIterator) seekInOrder(key []byte) (found bool) {
	if bytes.Compare(i.gapStart, key) <= 0 && bytes.Compare(key, i.gapEnd) < 0 {
		return false
	}
	next := []byte{i.kind + 1}
	if i.SeekGE(key) {
		next = i.Key()
	}
	if bytes.Equal(next, key) {
		return true
	}
	i.gapStart, i.gapEnd = append(i.gapStart[:0], key...), append(i.gapEnd[:0], next...)
	return false
}

func (r *reads) iteratorOf(kind byte) (*kindIterator, error) {
	for i := range r.open {
		if r.open[i].kind == kind {
			return &r.open[i], nil
		}
	}
	usesFilters := r.filterDebt < mostFilterBytes
	iterator, err := r.NewIter(&pebble.IterOptions{LowerBound: []byte{kind}, UpperBound: []byte{kind + 1}, UseL6Filters: usesFilters})
	if err != nil {
		return nil, err
	}
	r.open = append(r.open, kindIterator{Iterator: iterator, kind: kind, usesFilters: usesFilters})
	return &r.open[len(r.open)-1], nil
}

// finish closes the iterators, which would not see what the transaction commits.
func (r *reads) finish() (err error) {
	for _, open := range r.open {
		if open.usesFilters {
			stats := open.Stats().InternalStats
			r.filterDebt += int64(stats.BlockBytes - stats.BlockBytesInCache)
		}
		err = errors.Join(err, open.Close())
	}
	clear(r.open)
	r.open = r.open[:0]
	return err
}
