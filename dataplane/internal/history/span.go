package history

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// span is a half-open range of ids.
type span struct{ from, before ids.ID }

func allIDs() span { return span{before: ids.ID(bytes.Repeat([]byte{0xff}, ids.Size))} }

func spanOf(r *record.IdRange) span {
	s := allIDs()
	s.from = ids.FromBytes(r.GetFrom())
	if len(r.GetBefore()) > 0 {
		s.before = ids.FromBytes(r.Before)
	}
	return s
}

// momentOf returns the ids that share id's moment: an event's and those of its
// first deliveries, and perhaps some that another node made.
func momentOf(id ids.ID) span {
	var s span
	moment := min(binary.BigEndian.Uint64(id[:]), math.MaxUint64-1)
	binary.BigEndian.PutUint64(s.from[:], moment)
	binary.BigEndian.PutUint64(s.before[:], moment+1)
	return s
}

func (s span) encode() *record.IdRange { return &record.IdRange{From: s.from[:], Before: s.before[:]} }

func (s span) isEmpty() bool { return s.from.Compare(s.before) >= 0 }

func (s span) holds(id ids.ID) bool { return s.from.Compare(id) <= 0 && id.Compare(s.before) < 0 }

func (s span) within(other span) span {
	if other.from.Compare(s.from) > 0 {
		s.from = other.from
	}
	if other.before.Compare(s.before) < 0 {
		s.before = other.before
	}
	return s
}

// past returns what a scan has left of s once it has examined last.
func (s span) past(last ids.ID, oldestFirst bool) span {
	if !oldestFirst {
		return s.within(span{before: last})
	}
	for i := range slices.Backward(last[:]) {
		if last[i]++; last[i] != 0 {
			break
		}
	}
	return s.within(span{from: last, before: s.before})
}

// Resume returns the part of a selection's range that lies beyond the last id
// that a scan examined.
func Resume(r *record.IdRange, scan *record.Scan, last ids.ID) *record.IdRange {
	return spanOf(r).past(last, scan.OldestFirst).encode()
}

// choice is one list of a selection. An empty one allows everything.
type choice[T comparable] map[T]struct{}

func choiceOf[T comparable](items []T) choice[T] {
	c := make(choice[T], len(items))
	for _, item := range items {
		c[item] = struct{}{}
	}
	return c
}

func idChoice(encoded [][]byte) choice[ids.ID] {
	c := make(choice[ids.ID], len(encoded))
	for _, id := range encoded {
		c[ids.FromBytes(id)] = struct{}{}
	}
	return c
}

func (c choice[T]) has(item T) bool {
	_, found := c[item]
	return found
}

func (c choice[T]) allows(item T) bool { return len(c) == 0 || c.has(item) }
