package segment

import (
	"crypto/rand"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

const (
	pageBytes = disk.PageBytes
	// A new file grows by this many zeros at a time. Only a sync after such a step
	// has to commit metadata; reserving the space without writing it would not help.
	growthBytes = 256 << 10
	// unnumbered names a new file until it has a label. It is below any segment's number.
	unnumbered = 0
)

// round is the records that wait for the same write.
type round struct {
	records []record
	done    chan struct{}
	err     error
}

// commit makes records durable, with all others that arrive before the disk is
// free. The first caller to arrive writes for all, so a lone one wakes nobody.
func (s *Store) commit(records []record) error {
	s.mu.Lock()
	if r := s.waiting; r != nil {
		r.records = append(r.records, records...)
		s.mu.Unlock()
		<-r.done
		return r.err
	}
	r := &round{records: records, done: make(chan struct{})}
	s.waiting = r
	s.mu.Unlock()

	defer close(r.done)
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	s.waiting = nil
	s.mu.Unlock()
	r.err = s.write(r.records)
	return r.err
}

// write needs s.writing. A failure is final, since after a failed sync the kernel
// may have dropped the pages, and would call the next sync a success.
func (s *Store) write(records []record) error {
	for len(records) > 0 && s.failure == nil {
		if n := s.fitting(records); n == 0 {
			if s.failure = s.eraseLeftover(); s.failure == nil {
				s.failure = s.rotate()
			}
		} else {
			s.failure, records = s.writeToHead(records[:n]), records[n:]
		}
	}
	return s.failure
}

// fitting returns how many of records the head has room for. An empty segment
// takes one of any size.
func (s *Store) fitting(records []record) int {
	if s.head == nil {
		return 0
	}
	end := s.head.end
	for i := range records {
		if end > labelBytes && end+records[i].size() > s.segmentBytes {
			return i
		}
		end += records[i].size()
	}
	return len(records)
}

func (s *Store) writeToHead(records []record) error {
	head, end := s.head, s.head.end
	for i := range records {
		end += records[i].size()
	}
	start, padded := head.end/pageBytes*pageBytes, roundUp(end, pageBytes)
	if padded > head.fileBytes {
		padded = max(padded, min(roundUp(padded, growthBytes), roundUp(s.segmentBytes, pageBytes)))
		head.fileBytes = padded
	}
	data := s.appender.begin(head.end-start, padded-start)
	for i := range records {
		data = records[i].appendTo(data, head.salt, head.end)
	}
	clear(data[len(data) : padded-start])
	if err := s.writeDurably(s.appender.file, data[:padded-start], start); err != nil {
		return err
	}
	s.appender.finish(data)
	s.mu.Lock()
	for i := range records {
		size := records[i].size()
		s.apply(&records[i], place{head.number, uint32(head.end), uint32(size)})
		head.end += size
	}
	s.mu.Unlock()
	return s.noteTail()
}

func roundUp(bytes, unit int) int { return (bytes + unit - 1) / unit * unit }

func (s *Store) writeAt(file vfs.File, data []byte, offset int) error {
	return s.disk.Persist(func() error {
		_, err := file.WriteAt(data, int64(offset))
		return err
	})
}

func (s *Store) writeDurably(file vfs.File, data []byte, offset int) error {
	if err := s.writeAt(file, data, offset); err != nil {
		return err
	}
	return file.SyncData()
}

// noteTail does not sync. If a power cut loses the note, the older one is still true.
func (s *Store) noteTail() error {
	newest, end := s.newest()
	return s.writeAt(s.tail, encodeLabel(tailMagic, [3]uint64{s.oldest, newest, uint64(end)}), 0)
}

func (s *Store) syncTail() error {
	if err := s.noteTail(); err != nil {
		return err
	}
	return s.tail.SyncData()
}

// rotate starts the next segment. The file gets its name only once its label is
// durable, so a segment without a label is always damage.
func (s *Store) rotate() error {
	old, err := s.spareOrNew()
	if err != nil {
		return err
	}
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	previous, previousEnd := s.newest()
	next := &segment{file: old.file, number: previous + 1, salt: binary.BigEndian.Uint64(salt[:]), end: labelBytes, fileBytes: old.fileBytes, leftoverAt: old.staleSince()}
	firstPage := s.appender.begin(0, pageBytes)[:pageBytes]
	clear(firstPage)
	copy(firstPage, encodeLabel(segmentMagic, [3]uint64{next.number, next.salt, uint64(previousEnd)}))
	if err = s.writeDurably(next.file, firstPage, 0); err == nil {
		err = s.disk.Rename(s.path(old.number), s.path(next.number))
	}
	if err = errors.Join(err, s.appender.close()); err == nil {
		s.appender.file, err = s.disk.OpenDirect(s.path(next.number))
	}
	if err != nil {
		return errors.Join(err, next.file.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.head, s.segments = next, append(s.segments, next)
	return nil
}

func (s *Store) spareOrNew() (*segment, error) {
	if last := len(s.spares) - 1; last >= 0 {
		spare := s.spares[last]
		s.spares = s.spares[:last]
		return spare, nil
	}
	file, err := s.disk.FS.Create(s.path(unnumbered), vfs.WriteCategoryUnspecified)
	return &segment{file: file, number: unnumbered}, err
}
