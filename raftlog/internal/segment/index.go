package segment

import "slices"

// place is where a record is.
type place struct {
	segment      uint64
	offset, size uint32
}

// places is one group's index, at 16 bytes an entry.
type places struct {
	first uint64 // the index of list[0]
	list  []place
	bytes int64
}

// placesOf returns a group's index, which it makes on first use.
func (s *Store) placesOf(group uint32) *places {
	if s.groups[group] == nil {
		s.groups[group] = new(places)
	}
	return s.groups[group]
}

func (p *places) find(index uint64) (place, bool) {
	if index < p.first || index-p.first >= uint64(len(p.list)) {
		return place{}, false
	}
	return p.list[index-p.first], true
}

// before returns how many entries there are before index.
func (p *places) before(index uint64) int {
	return int(min(max(index, p.first)-p.first, uint64(len(p.list))))
}

// apply brings the index up to date with a record that is durable at a place.
func (s *Store) apply(r *record, at place) {
	p, index := s.placesOf(r.group), r.entry.Index
	n := p.before(index)
	switch r.kind {
	case kindDropBefore:
		s.count(p, -1, p.list[:n]...)
		p.first, p.list = p.first+uint64(n), slices.Clone(p.list[n:])
	case kindDropFrom:
		s.count(p, -1, p.list[n:]...)
		p.list = p.list[:n]
	case kindEntry:
		s.count(p, +1, at)
		if old, moved := p.find(index); moved {
			s.count(p, -1, old)
			p.list[n] = at
			return
		}
		if len(p.list) == 0 {
			p.first = index
		}
		p.list = append(p.list, at)
	}
}

func (s *Store) count(p *places, sign int, entries ...place) {
	for _, at := range entries {
		seg := s.segmentAt(at)
		if seg.live += sign * int(at.size); sign < 0 && seg.droppedAt == 0 {
			seg.droppedAt = s.scrubs
		}
		p.bytes += int64(sign) * int64(at.size)
	}
}
