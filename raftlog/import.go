package raftlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// Records calls visit with each key of a state. Of two equal keys, the later counts.
type Records func(visit func(key, value []byte) error) error

// Import makes a replica, of which this node must have none, out of what a Pin
// gave. This node is its only member, and its log goes on from at, so indexes
// that the machine has stored keep their meaning. small is that of GroupConfig.
// After a failure the host's directory is of no use.
func (h *Host) Import(ctx context.Context, id GroupID, small bool, at Mark, records Records) error {
	return h.change(func() (err error) {
		if h.disk.Exists(h.groupPath(id)) {
			return fmt.Errorf("this node has a replica of group %d already", id)
		}
		s, err := openStores(h, id, small)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.close()) }()
		db, err := s.openPebble(restoredDir)
		if err != nil {
			return err
		}
		if err := errors.Join(h.fill(ctx, db, at, records), db.Close()); err != nil {
			return err
		}
		if err := s.bolt.SetTerm(at.Term); err != nil {
			return err
		}
		return s.finishRestore()
	})
}

func (h *Host) fill(ctx context.Context, db *pebble.DB, at Mark, records Records) error {
	batch := db.NewBatch()
	defer func() { _ = batch.Close() }()
	err := records(func(key, value []byte) error {
		if string(key) < firstMachineKey {
			return fmt.Errorf("the key %q is not a machine's", key)
		}
		if err := batch.Set(key, value, nil); err != nil || batch.Len() < checkpointChunkBytes {
			return err
		}
		full := batch
		batch = db.NewBatch()
		return errors.Join(full.Commit(pebble.NoSync), full.Close(), ctx.Err())
	})
	if err != nil {
		return err
	}
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(h.id), Address: raft.ServerAddress(h.id)}}}
	entry := &raft.Log{Index: at.Index, Term: at.Term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(alone)}
	if err := writePosition(batch, entry, uint32(at.Format)); err != nil {
		return err
	}
	if err := batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	return flush(ctx, db)
}
