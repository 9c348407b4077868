package raftlog

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/logstore"
)

// Replica describes a stopped replica. Among the survivors of a group, the one
// with the highest Term, and then LastIndex, has lost the least.
type Replica struct {
	// Term and LastIndex are those of the last log entry.
	Term, LastIndex uint64
	// Applied is where the state stands. The entries after it may or may not
	// have been acknowledged.
	Applied uint64
	// LastWrite is when a leader wrote the last entry, if that is known. What the
	// group acknowledged after it is not in this replica.
	LastWrite time.Time
	Members   []Member
}

// Inspect describes a replica that has not been started.
func (h *Host) Inspect(id GroupID) (Replica, error) {
	return h.withStopped(id, func(*stores, *logstore.Log) error { return nil })
}

// Recover makes this node the only member of a group that has lost its majority
// for good, and returns the replica as it was. The replica must not have been
// started. When it is, it commits its whole log.
//
// Commands that only other replicas had are lost, and those replicas now
// contradict this one. They must be erased before they ever reach this node.
func (h *Host) Recover(id GroupID) (Replica, error) {
	return h.withStopped(id, func(s *stores, log *logstore.Log) error {
		if _, last := log.Bounds(); last == 0 {
			return errors.New("it is empty")
		}
		term, err := s.bolt.Term()
		if err != nil {
			return err
		}
		return s.appointVoters(log, []NodeID{h.id}, term+1)
	})
}

func (h *Host) withStopped(id GroupID, work func(*stores, *logstore.Log) error) (Replica, error) {
	var replica Replica
	err := h.change(func() (err error) {
		if h.Group(id) != nil {
			return errors.New("it is running")
		}
		if !h.disk.Exists(h.groupPath(id)) {
			return errors.New("this node has none")
		}
		if damage, found := h.DamageTo(id); found {
			return fmt.Errorf("%w: %s", ErrDamaged, damage.Cause)
		}
		s, err := openStores(h, id, !h.sharesLog(id))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.close()) }()
		at, err := readPositionAndClose(s.openState())
		if err != nil {
			return err
		}
		log, err := s.openLog(at)
		if err != nil {
			return err
		}
		if replica, err = describe(log, at); err != nil {
			return err
		}
		return work(s, log)
	})
	if err != nil {
		return Replica{}, fmt.Errorf("the replica of group %d: %w", id, err)
	}
	return replica, nil
}

func describe(log *logstore.Log, at position) (Replica, error) {
	last := lastEntry(log)
	members := at.members
	for index := at.index + 1; index <= last.Index; index++ {
		var entry raft.Log
		if err := log.GetLog(index, &entry); err != nil {
			return Replica{}, err
		}
		if entry.Type == raft.LogConfiguration {
			members = raft.DecodeConfiguration(entry.Data)
		}
	}
	return Replica{Term: last.Term, LastIndex: last.Index, Applied: at.index, LastWrite: last.AppendedAt, Members: membersOf(members.Servers)}, nil
}
