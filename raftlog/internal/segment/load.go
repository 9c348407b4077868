package segment

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

func (s *Store) load() error {
	if err := s.disk.MakeDir(s.dir); err != nil {
		return err
	}
	numbers, err := s.listFiles()
	if err != nil {
		return err
	}
	newest, synced, err := s.openTail(len(numbers) == 0)
	if err != nil {
		return err
	}
	retired, _ := slices.BinarySearch(numbers, s.oldest)
	// The tail file may be out of date, so there can be segments that it does not name.
	for number, i := s.oldest, retired; number <= newest || i < len(numbers); number, i = number+1, i+1 {
		if i == len(numbers) || numbers[i] != number {
			return disk.Damaged(s.path(number), errors.New("the file is missing"))
		}
		if err := s.openSegment(number); err != nil {
			return err
		}
	}
	if last, _ := s.newest(); last > newest {
		synced = labelBytes
	}
	if err := s.replay(synced); err != nil {
		return err
	}
	// After kill -9, all that was just read may still be only in the kernel's memory.
	if err := errors.Join(s.disk.SyncDir(s.dir), s.disk.SyncDir(s.disk.FS.PathDir(s.dir))); err != nil {
		return err
	}
	if err := s.syncTail(); err != nil {
		return err
	}
	for _, number := range numbers[:retired] {
		err = errors.Join(err, s.disk.FS.Remove(s.path(number)))
	}
	return err
}

func (s *Store) listFiles() (numbers []uint64, err error) {
	names, err := s.disk.FS.List(s.dir)
	for _, name := range names {
		if digits, found := strings.CutSuffix(name, segmentSuffix); found {
			if number, err := strconv.ParseUint(digits, 10, 64); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// openTail reads the tail file, which may be blank only if there are no segments.
func (s *Store) openTail(mayBeBlank bool) (newest uint64, synced int, err error) {
	path := s.dir + tailSuffix
	tail, err := s.disk.FS.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return 0, 0, err
	}
	s.tail = tail
	var label [labelBytes]byte
	if _, err := tail.ReadAt(label[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, 0, err
	}
	if mayBeBlank && label == [labelBytes]byte{} {
		s.oldest = 1
		return 0, 0, nil
	}
	numbers, err := decodeLabel(tailMagic, label[:])
	s.oldest = numbers[0]
	return numbers[1], int(numbers[2]), unreadable(path, err)
}

func unreadable(path string, err error) error {
	if _, newer := errors.AsType[VersionError](err); newer || err == nil {
		return err
	}
	return disk.Damaged(path, err)
}

// openSegment adds the next segment, and learns from it where the one before ends.
func (s *Store) openSegment(number uint64) error {
	file, err := s.disk.FS.OpenReadWrite(s.path(number), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	seg := &segment{file: file, number: number, droppedAt: s.scrubs}
	s.segments = append(s.segments, seg)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var label [labelBytes]byte
	if _, err := file.ReadAt(label[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	numbers, err := decodeLabel(segmentMagic, label[:])
	if err == nil && numbers[0] != number {
		err = fmt.Errorf("the file holds segment %d", numbers[0])
	}
	seg.salt, seg.fileBytes = numbers[1], int(info.Size())
	if number > s.oldest {
		s.segments[len(s.segments)-2].end = int(numbers[2])
	}
	return unreadable(s.path(number), err)
}

// replay builds the index. The last segment is known to be synced up to synced.
func (s *Store) replay(synced int) error {
	found := history{}
	var data []byte
	for i, seg := range s.segments {
		last := i == len(s.segments)-1
		size, knownSynced := min(seg.end, seg.fileBytes), seg.end
		if last {
			size, knownSynced = seg.fileBytes, synced
		}
		data = slices.Grow(data[:0], size)[:size]
		if _, err := seg.file.ReadAt(data, 0); err != nil {
			return disk.Damaged(s.path(seg.number), err)
		}
		end, err := scan(data, seg.salt, knownSynced, func(r record, offset int) {
			found.add(r, place{seg.number, uint32(offset), uint32(r.size())})
		})
		if err != nil {
			return disk.Damaged(s.path(seg.number), err)
		}
		if seg.end = end; end > knownSynced {
			// A sync alone would skip pages on which an earlier one failed.
			if err := s.writeDurably(seg.file, data[knownSynced:end], knownSynced); err != nil {
				return err
			}
		}
	}
	return s.adopt(found)
}
