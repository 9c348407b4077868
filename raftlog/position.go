package raftlog

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// The keys that raftlog keeps in a state, before all of the machine's.
const (
	appliedKey      = "\x00applied" // index, term, the machine's format
	membersKey      = "\x00members" // index, Raft's configuration
	firstMachineKey = "\x01"
)

// position is where a state stands in the log: all that Raft needs to know of a
// snapshot. It is written in the same batch as the data, so the two always agree.
type position struct {
	index, term  uint64
	format       uint64
	members      raft.Configuration
	membersIndex uint64
}

// writePosition notes in batch that it applies entry.
func writePosition(batch *pebble.Batch, entry *raft.Log, format uint32) error {
	if entry.Type == raft.LogConfiguration {
		if err := batch.Set([]byte(membersKey), append(binary.AppendUvarint(nil, entry.Index), entry.Data...), nil); err != nil {
			return err
		}
	}
	return batch.Set([]byte(appliedKey), appendNumbers(make([]byte, 0, 32), entry.Index, entry.Term, uint64(format)), nil)
}

// readPosition returns the position of the state that iter sees.
func readPosition(iter *pebble.Iterator) (p position, err error) {
	for iter.First(); iter.Valid() && string(iter.Key()) < firstMachineKey; iter.Next() {
		value := decoder{data: iter.Value()}
		switch string(iter.Key()) {
		case appliedKey:
			p.index, p.term, p.format = value.number(), value.number(), value.number()
		case membersKey:
			p.membersIndex = value.number()
			if value.err == nil {
				p.members = raft.DecodeConfiguration(value.data)
			}
		}
		err = errors.Join(err, value.err)
	}
	return p, errors.Join(err, iter.Error())
}

// positionOf returns the position of db, or of its flushed part.
func positionOf(db *pebble.DB, flushedOnly bool) (position, error) {
	iter, err := db.NewIter(&pebble.IterOptions{UpperBound: []byte(firstMachineKey), OnlyReadGuaranteedDurable: flushedOnly})
	if err != nil {
		return position{}, err
	}
	p, err := readPosition(iter)
	return p, errors.Join(err, iter.Close())
}

// readPositionAndClose takes the results of opening a store, and returns the store's position.
func readPositionAndClose(db *pebble.DB, err error) (position, error) {
	if err != nil {
		return position{}, err
	}
	p, err := positionOf(db, false)
	return p, errors.Join(err, db.Close())
}
