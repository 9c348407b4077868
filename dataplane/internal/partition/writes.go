package partition

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// maxScratchBytes is the most scratch space that outlives a transaction.
const maxScratchBytes = 1 << 20

// The kinds of write.
const (
	setKey        = pebble.InternalKeyKindSet
	deleteKey     = pebble.InternalKeyKindDelete
	deleteKeyOnce = pebble.InternalKeyKindSingleDelete
)

// writes passes a transaction's changes to its batch in key order. Pebble then
// finds most keys' place in its memtable beside the last one, with no search.
type writes struct {
	batch  *pebble.Batch
	byKind [256][]write
	space  []byte // It contains the keys, and the values that were made here.
}

type write struct {
	kind       pebble.InternalKeyKind
	key, value []byte
}

// reserve returns space that is valid until the writes are drained.
func (w *writes) reserve(size int) []byte {
	if cap(w.space)-len(w.space) < size {
		w.space = make([]byte, 0, max(2*cap(w.space), size, 4<<10)) // Earlier writes keep the old one alive.
	}
	start := len(w.space)
	w.space = w.space[:start+size]
	return w.space[start : start+size : start+size]
}

func (w *writes) copyOf(data []byte) []byte { return append(w.reserve(len(data))[:0], data...) }

// add copies key, and keeps value until the writes are drained.
func (w *writes) add(kind pebble.InternalKeyKind, key, value []byte) {
	w.byKind[key[0]] = append(w.byKind[key[0]], write{kind, w.copyOf(key), value})
}

func (w *writes) deleteRange(start, end []byte) error {
	return errors.Join(w.drain(), w.batch.DeleteRange(start, end, nil))
}

// drain moves the writes to the batch. Those of one key keep their order.
func (w *writes) drain() (err error) {
	for first := range w.byKind {
		list := w.byKind[first]
		if len(list) == 0 {
			continue
		}
		slices.SortStableFunc(list, func(a, b write) int { return bytes.Compare(a.key, b.key) })
		for i := 0; i < len(list) && err == nil; i++ {
			err = list[i].addTo(w.batch)
		}
		clear(list)
		w.byKind[first] = list[:0]
	}
	if w.space = w.space[:0]; cap(w.space) > maxScratchBytes {
		w.space = nil
	}
	return err
}

func (w *write) addTo(batch *pebble.Batch) error {
	switch w.kind {
	case deleteKey:
		return batch.Delete(w.key, nil)
	case deleteKeyOnce:
		return batch.SingleDelete(w.key, nil)
	default:
		return batch.Set(w.key, w.value, nil)
	}
}
