package logstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

const (
	groupPrefixBytes = 4
	// A record is an entry's term, time and type, then its data.
	recordHeaderBytes = 8 + 8 + 1
	retainedBatch     = 2 << 20
)

// Shared holds the logs of many groups in one Pebble, so that they share syncs.
//
// Entries are written to the write-ahead log and to one table, and never again.
// Keys are (group, index) and tables end where a group does, so tables do not
// overlap and Pebble sees no reason to compact them. Truncation excises them.
type Shared struct {
	disk *disk.Disk
	dir  string
	db   *pebble.DB
}

// OpenShared opens or creates the store in dir.
func OpenShared(d *disk.Disk, dir string) (*Shared, error) {
	options := &pebble.Options{
		CacheSize:                   1 << 20, // Log has the cache that matters.
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 3,
		L0CompactionThreshold:       8,
		L0StopWritesThreshold:       1000,
		FlushSplitBytes:             1 << 30,
		DisableTableStats:           true,
	}
	options.TargetFileSizes[0] = 64 << 20
	options.Levels[0].BlockSize = 64 << 10
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Columns are no use to entries, and building them copies each one twice more.
	options.Experimental.EnableColumnarBlocks = func() bool { return false }
	options.Experimental.DisableIngestAsFlushable = func() bool { return true }
	options.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		if len(start) < groupPrefixBytes {
			return pebble.SpanPolicy{}, nil, nil
		}
		return pebble.SpanPolicy{}, append(start[:groupPrefixBytes:groupPrefixBytes], 0xff), nil
	}
	db, err := d.OpenPebble(dir, options)
	if err != nil {
		return nil, err
	}
	return &Shared{disk: d, dir: dir, db: db}, nil
}

// Close closes the store, which no group may be using.
func (s *Shared) Close() error { return s.db.Close() }

// SharedLog is one group's Backend in a Shared store.
//
// Pebble takes damage at the very end of its write-ahead log for a write that a
// crash cut short, and silently drops it. To notice, the last synced index is
// also written to a small file. That file needs no sync of its own: after a
// power cut it may be behind the log, but is never ahead of a healthy one.
type SharedLog struct {
	*Shared
	group uint32
	tail  vfs.File
}

// Group returns a group's log, with its last index noted in the file tailPath.
func (s *Shared) Group(group uint32, tailPath string) (*SharedLog, error) {
	tail, err := s.disk.FS.OpenReadWrite(tailPath, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	return &SharedLog{Shared: s, group: group, tail: tail}, nil
}

// Close releases the log, and leaves the store open.
func (l *SharedLog) Close() error { return l.tail.Close() }

func (l *SharedLog) key(index uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(make([]byte, 0, groupPrefixBytes+8), l.group), index)
}

func (l *SharedLog) end() []byte { return l.key(math.MaxInt64) }

func (l *SharedLog) path() string { return l.dir }

func (l *SharedLog) bounds() (first, last uint64, err error) {
	iter, err := l.db.NewIter(&pebble.IterOptions{LowerBound: l.key(0), UpperBound: l.end()})
	if err != nil {
		return 0, 0, err
	}
	if iter.First() {
		first = binary.BigEndian.Uint64(iter.Key()[groupPrefixBytes:])
		if iter.Last() {
			last = binary.BigEndian.Uint64(iter.Key()[groupPrefixBytes:])
		}
	}
	if err := iter.Close(); err != nil {
		return 0, 0, err
	}
	synced, err := l.notedTail()
	if err == nil && synced > last {
		err = fmt.Errorf("the log of group %d ends at entry %d, but entry %d had been written", l.group, last, synced)
	}
	return first, last, err
}

// noteTail writes index and its complement, which shows a torn note for what it is.
func (l *SharedLog) noteTail(index uint64) error {
	note := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), index), ^index)
	return l.disk.Persist(func() error {
		_, err := l.tail.WriteAt(note, 0)
		return err
	})
}

func (l *SharedLog) notedTail() (uint64, error) {
	var note [16]byte
	if _, err := l.tail.ReadAt(note[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if index := binary.BigEndian.Uint64(note[:]); index == ^binary.BigEndian.Uint64(note[8:]) {
		return index, nil
	}
	return 0, nil
}

func (l *SharedLog) size() int64 {
	bytes, _ := l.db.EstimateDiskUsage(l.key(0), l.end()) // Reading the entries reports any damage.
	return int64(bytes)
}

func (l *SharedLog) read(index uint64, entry *raft.Log) error {
	record, closer, err := l.db.Get(l.key(index))
	if err != nil {
		return err
	}
	defer closer.Close()
	if len(record) < recordHeaderBytes {
		return io.ErrUnexpectedEOF
	}
	*entry = raft.Log{
		Index: index,
		Term:  binary.BigEndian.Uint64(record),
		Type:  raft.LogType(record[16]),
		Data:  append([]byte(nil), record[recordHeaderBytes:]...),
	}
	entry.AppendedAt = time.UnixMilli(int64(binary.BigEndian.Uint64(record[8:])))
	return nil
}

func (l *SharedLog) append(entries []*raft.Log) error {
	batch := l.db.NewBatch(pebble.WithMaxRetainedSizeBytes(retainedBatch))
	defer batch.Close()
	for _, entry := range entries {
		key := l.key(entry.Index)
		op := batch.SetDeferred(len(key), recordHeaderBytes+len(entry.Data))
		copy(op.Key, key)
		binary.BigEndian.PutUint64(op.Value, entry.Term)
		binary.BigEndian.PutUint64(op.Value[8:], uint64(entry.AppendedAt.UnixMilli()))
		op.Value[16] = byte(entry.Type)
		copy(op.Value[recordHeaderBytes:], entry.Data)
		if err := op.Finish(); err != nil {
			return err
		}
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return err
	}
	return l.noteTail(entries[len(entries)-1].Index)
}

// dropBefore excises, since a range deletion frees nothing until a compaction.
func (l *SharedLog) dropBefore(index uint64) error {
	return l.db.Excise(context.Background(), pebble.KeyRange{Start: l.key(0), End: l.key(index)})
}

func (l *SharedLog) dropFrom(index uint64) error {
	if err := errors.Join(l.noteTail(max(index, 1)-1), l.tail.Sync()); err != nil {
		return err
	}
	if index == 0 {
		return l.dropBefore(math.MaxInt64)
	}
	return l.db.DeleteRange(l.key(index), l.end(), pebble.Sync)
}
