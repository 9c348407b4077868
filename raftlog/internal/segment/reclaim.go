package segment

import (
	"errors"
	"slices"

	"github.com/hashicorp/raft"
)

const (
	// maxSpares is how many retired files wait to be written over, which costs
	// the file system far less than new ones. Truncation frees them in bursts.
	maxSpares = 16
	// The segments may take twice the size of the entries, and this many more.
	slackSegments = 8
	// The oldest segment is emptied at once if its entries fill less than this part of it.
	sparseDivisor = 16
	// moveBytes is how much is copied forward in a write, for which appends wait.
	moveBytes = 1 << 20
)

// Shrink gives back all the space that it can, for when the log has gone quiet.
func (s *Store) Shrink() error { return s.reclaim(0) }

// reclaim retires old segments, and keeps up to so many of their files.
func (s *Store) reclaim(spares int) error {
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	if s.disk.Low() {
		spares = 0
	}
	s.mu.Lock()
	limit, _ := s.newest() // What is copied now is not copied again.
	s.mu.Unlock()
	for {
		if err := s.retireEmpty(spares); err != nil {
			return err
		}
		entries, worthIt := s.entriesToMove(limit)
		if !worthIt {
			return nil
		}
		if err := s.move(entries); err != nil {
			return err
		}
	}
}

// retireEmpty takes the oldest segments out of the log while they hold no entries.
func (s *Store) retireEmpty(spares int) error {
	s.writing.Lock()
	if s.failure == nil {
		s.failure = s.turnIntoSpares()
	}
	if err := s.failure; err != nil {
		s.writing.Unlock()
		return err
	}
	var kept, surplus []*segment
	for _, spare := range s.spares {
		if len(kept) < spares && spare.fileBytes <= roundUp(s.segmentBytes, pageBytes) {
			kept = append(kept, spare)
		} else {
			surplus = append(surplus, spare)
		}
	}
	s.spares = kept
	s.writing.Unlock()
	return s.discard(surplus) // Deleting is slow, and appends need not wait for it.
}

func (s *Store) turnIntoSpares() error {
	n := 0
	for n < len(s.segments)-1 && s.segments[n].live == 0 {
		n++
	}
	if n == 0 {
		return nil
	}
	s.reading.Lock()
	s.mu.Lock()
	s.spares = append(s.spares, s.segments[:n]...)
	s.oldest, s.segments = s.oldest+uint64(n), slices.Delete(s.segments, 0, n)
	s.mu.Unlock()
	s.reading.Unlock()
	// Until this is durable, the next start needs the files as they are.
	if err := s.syncTail(); err != nil {
		for _, spare := range s.spares {
			err = errors.Join(err, spare.file.Close())
		}
		s.spares = nil
		return err
	}
	return nil
}

func (s *Store) discard(spares []*segment) (err error) {
	for _, spare := range spares {
		err = errors.Join(err, spare.file.Close(), s.disk.FS.Remove(s.path(spare.number)))
	}
	return err
}

// lateEntry is an entry that keeps the oldest segment from being retired.
type lateEntry struct {
	group uint32
	index uint64
	at    place
}

// entriesToMove returns those of the oldest segment, if it is before limit and
// emptying it is cheap, or the log has too many dropped entries.
func (s *Store) entriesToMove(limit uint64) (_ []lateEntry, worthIt bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.oldest >= limit {
		return nil, false
	}
	live := 0
	for _, seg := range s.segments {
		live += seg.live
	}
	if s.segments[0].live >= s.segmentBytes/sparseDivisor && len(s.segments) <= 2*live/s.segmentBytes+slackSegments {
		return nil, false
	}
	return s.oldestEntries(), true
}

// oldestEntries returns the entries in the oldest segment. The caller holds s.mu.
func (s *Store) oldestEntries() (entries []lateEntry) {
	for group, p := range s.groups {
		for i, at := range p.list {
			if at.segment == s.oldest {
				entries = append(entries, lateEntry{group, p.first + uint64(i), at})
			}
		}
	}
	return entries
}

func (s *Store) move(entries []lateEntry) error {
	for len(entries) > 0 {
		n := 0
		for bytes := 0; n < len(entries) && bytes < moveBytes; n++ {
			bytes += int(entries[n].at.size)
		}
		if err := s.moveTogether(entries[:n]); err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

func (s *Store) moveTogether(entries []lateEntry) error {
	records := make([]record, len(entries))
	for i, e := range entries {
		records[i] = record{kind: kindEntry, group: e.group}
		if err := s.Group(e.group).Read(e.index, &records[i].entry); err != nil && !errors.Is(err, raft.ErrLogNotFound) {
			return err
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	// A copy must not bring back what has been dropped or replaced meanwhile.
	wanted := records[:0]
	s.mu.Lock()
	for i, e := range entries {
		if at, _ := s.placesOf(e.group).find(e.index); at == e.at {
			wanted = append(wanted, records[i])
		}
	}
	s.mu.Unlock()
	return s.write(wanted)
}
