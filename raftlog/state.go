package raftlog

import (
	"context"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// stateOptions tunes Pebble for keys that mostly arrive in order within a few
// prefixes, large values that are written once, and deletion by range.
func stateOptions(memTableBytes int, small bool) *pebble.Options {
	options := &pebble.Options{
		DisableWAL:                  !small,
		MemTableSize:                uint64(memTableBytes),
		MemTableStopWritesThreshold: 3,
		// A compaction out of level 0 can rewrite the keys of the whole level
		// below. Make those rare, and that level small.
		L0CompactionThreshold:     16,
		L0CompactionFileThreshold: 192,
		L0StopWritesThreshold:     200,
		LBaseMaxBytes:             16 << 20,
		FlushSplitBytes:           64 << 20,
		FlushDelayDeleteRange:     10 * time.Second,
	}
	for level := range options.TargetFileSizes {
		options.TargetFileSizes[level] = 4 << 20 << (level / 2)
	}
	options.Levels[0].BlockSize = 16 << 10
	options.Levels[0].IndexBlockSize = 64 << 10
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	if small {
		options.L0CompactionThreshold = 4
		options.Levels[0].BlockSize = 4 << 10
		return options
	}
	cutTablesByKind(options)
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:     true,
			MinimumSize: 256,
			// Past this depth a compaction rewrites values to bring neighbours
			// together, and here they were written together.
			MaxBlobReferenceDepth: 1000,
			RewriteMinimumAge:     time.Minute,
			TargetGarbageRatio:    0.3,
		}
	}
	return options
}

// stateStore guards a replica's Pebble against being closed or replaced in use.
// Unlike a sync.RWMutex it lets readers in while a replacement waits, so that
// views can nest.
type stateStore struct {
	mu        sync.Mutex
	changed   sync.Cond
	db        *pebble.DB // nil once closed
	readers   int
	replacing bool
}

func newStateStore(db *pebble.DB) *stateStore {
	s := &stateStore{db: db}
	s.changed.L = &s.mu
	return s
}

func (s *stateStore) use(read func(*pebble.DB) error) error {
	s.mu.Lock()
	for s.replacing {
		s.changed.Wait()
	}
	db := s.db
	if db == nil {
		s.mu.Unlock()
		return ErrClosed
	}
	s.readers++
	s.mu.Unlock()
	defer s.release()
	return read(db)
}

func (s *stateStore) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readers--; s.readers == 0 {
		s.changed.Broadcast()
	}
}

// replace closes the store and puts the result of open in its place.
func (s *stateStore) replace(open func() (*pebble.DB, error)) error {
	s.mu.Lock()
	for s.readers > 0 {
		s.changed.Wait()
	}
	db := s.db
	s.db, s.replacing = nil, true
	s.mu.Unlock()

	err := db.Close()
	if db = nil; err == nil {
		db, err = open()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.db, s.replacing = db, false
	s.changed.Broadcast()
	return err
}

func (s *stateStore) close() error {
	s.mu.Lock()
	db := s.db
	s.db = nil
	for s.readers > 0 {
		s.changed.Wait()
	}
	s.mu.Unlock()
	if db == nil {
		return nil
	}
	return db.Close()
}

// flush makes everything applied so far durable.
func flush(ctx context.Context, db *pebble.DB) error {
	flushed, err := db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
	case <-ctx.Done():
	}
	return ctx.Err()
}
