package segment

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

// scan visits the records of a segment, and returns where they end. That is at a
// torn write or at unused space, unless the place is known to have been synced:
// by knownSynced, or by a record further on.
func scan(data []byte, salt uint64, knownSynced int, visit func(r record, offset int)) (end int, err error) {
	for end = labelBytes; end < len(data); {
		r, _, err := decodeRecord(data[end:], salt)
		if err != nil {
			break
		}
		visit(r, end)
		end += r.size()
	}
	if synced := max(knownSynced, syncedByLaterRecord(data[min(end, len(data)):], salt)); end < synced {
		return end, fmt.Errorf("at byte %d, of %d that were synced, %w", end, synced, errRecord)
	}
	return end, nil
}

// syncedByLaterRecord returns the most that any record in rest says was synced.
func syncedByLaterRecord(rest []byte, salt uint64) (most int) {
	mark := binary.BigEndian.AppendUint64(nil, salt)
	for at := bytes.Index(rest, mark); at >= 0; at = bytes.Index(rest, mark) {
		if _, synced, err := decodeRecord(rest[at:], salt); err == nil {
			most = max(most, synced)
		}
		rest = rest[at+1:]
	}
	return most
}

// history is each group's entries by index during a replay, in which they have
// gaps until the copies of entries from retired segments turn up.
type history map[uint32]map[uint64]place

func (h history) add(r record, at place) {
	if h[r.group] == nil {
		h[r.group] = map[uint64]place{}
	}
	switch entries := h[r.group]; r.kind {
	case kindEntry:
		entries[r.entry.Index] = at
	case kindDropBefore:
		maps.DeleteFunc(entries, func(index uint64, _ place) bool { return index < r.entry.Index })
	case kindDropFrom:
		maps.DeleteFunc(entries, func(index uint64, _ place) bool { return index >= r.entry.Index })
	}
}

// adopt makes the outcome of a replay the index.
func (s *Store) adopt(found history) error {
	for group, entries := range found {
		p := &places{first: math.MaxUint64, list: make([]place, len(entries))}
		for index := range entries {
			p.first = min(p.first, index)
		}
		for i := range p.list {
			at, found := entries[p.first+uint64(i)]
			if !found {
				return disk.Damaged(s.dir, fmt.Errorf("entry %d of group %d is missing", p.first+uint64(i), group))
			}
			p.list[i] = at
		}
		s.count(p, +1, p.list...)
		s.groups[group] = p
	}
	return nil
}
