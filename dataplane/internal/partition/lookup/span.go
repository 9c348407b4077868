package lookup

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Span is a half-open range of ids.
type Span struct{ From, Before ids.ID }

// AllIDs returns the span of every id.
func AllIDs() Span { return Span{Before: ids.ID(bytes.Repeat([]byte{0xff}, ids.Size))} }

// SpanOf decodes a range, which may be nil or open at either end.
func SpanOf(r *record.IdRange) Span {
	s := AllIDs()
	s.From = ids.FromBytes(r.GetFrom())
	if len(r.GetBefore()) > 0 {
		s.Before = ids.FromBytes(r.Before)
	}
	return s
}

// MomentOf returns the ids whose first eight bytes, which are called the moment, equal those of
// id. An event shares its moment with its first deliveries, and perhaps with ids that another node
// made.
func MomentOf(id ids.ID) Span {
	var s Span
	moment := min(binary.BigEndian.Uint64(id[:]), math.MaxUint64-1)
	binary.BigEndian.PutUint64(s.From[:], moment)
	binary.BigEndian.PutUint64(s.Before[:], moment+1)
	return s
}

// Encode returns the span as a selection has it.
func (s Span) Encode() *record.IdRange { return &record.IdRange{From: s.From[:], Before: s.Before[:]} }

func (s Span) isEmpty() bool { return s.From.Compare(s.Before) >= 0 }

// Contains reports whether id is in the span.
func (s Span) Contains(id ids.ID) bool { return s.From.Compare(id) <= 0 && id.Compare(s.Before) < 0 }

// Intersect returns the ids that are in both spans.
func (s Span) Intersect(other Span) Span {
	if other.From.Compare(s.From) > 0 {
		s.From = other.From
	}
	if other.Before.Compare(s.Before) < 0 {
		s.Before = other.Before
	}
	return s
}

// Past returns the part of s that a scan has yet to examine once it has examined last.
func (s Span) Past(last ids.ID, oldestFirst bool) Span {
	if !oldestFirst {
		return s.Intersect(Span{Before: last})
	}
	for i := range slices.Backward(last[:]) {
		if last[i]++; last[i] != 0 {
			break
		}
	}
	return s.Intersect(Span{From: last, Before: s.Before})
}

// Resume returns the part of a selection's range that lies beyond the last id
// that a scan examined.
func Resume(r *record.IdRange, last ids.ID, oldestFirst bool) *record.IdRange {
	return SpanOf(r).Past(last, oldestFirst).Encode()
}
