package raftlog

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/raftlog/internal/batch"
	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

// GroupID names a group, the same on every node.
type GroupID uint32

// MaxCommandBytes is the size of the largest command.
const MaxCommandBytes = 4 << 20

var (
	// ErrBusy means that the command's owner is over its share of the line. The command was not stored.
	ErrBusy = batch.ErrFull
	// ErrNoLeader means that no leader took the command or query in time.
	ErrNoLeader = errors.New("no leader is available")
	// ErrNotLeader is returned by what only a group's leader can do.
	ErrNotLeader = errors.New("this node does not lead the group")
	// ErrUnknownOutcome means that the command may or may not take effect.
	ErrUnknownOutcome = errors.New("it is not known whether the command was stored")
	// ErrClosed means that the host or the replica has stopped.
	ErrClosed = errors.New("the store is closed")
	// ErrLocked means that another process has the directory open.
	ErrLocked = errors.New("the data directory is in use")
	// ErrNewerFormat means that this binary is too old for the data.
	ErrNewerFormat = errors.New("the data was written by a newer version")
	// ErrAwaitsRemoval means that a replica cannot start because of Config.Damage.
	ErrAwaitsRemoval = errors.New("damaged data has yet to be removed")
	// ErrDamaged means that a file is damaged or missing.
	ErrDamaged = disk.ErrDamaged
)

// Command is one committed command.
type Command struct {
	// Index is that of the log entry, which many commands may share.
	Index uint64
	// Data is never reused or changed, so a machine may keep slices of it.
	Data []byte
	// Result is for the machine to set. It goes to the proposer, and must not
	// be changed afterwards.
	Result []byte
}

// Machine is a group's deterministic state machine. Keys that start with a zero
// byte are not its own.
type Machine interface {
	// Load builds or rebuilds in-memory state: at start, and after a copy
	// has replaced the data.
	Load(state pebble.Reader, appliedIndex uint64) error
	// Apply writes the effects of one log entry's commands to batch, and sets
	// each Result. state does not show the batch. An error stops the node.
	Apply(state pebble.Reader, batch *pebble.Batch, commands []Command) error
	// Applied runs on Apply's goroutine once the batch is visible, before any
	// proposer is answered. It also runs for entries that hold no command.
	Applied(index uint64)
	// Lead runs in its own goroutine while this node leads, once all earlier
	// entries are applied. ctx ends with the leadership. Calls never overlap.
	Lead(ctx context.Context, group *Group)
	// Query answers Host.Query on the leader, which has just confirmed that it
	// leads. Calls are concurrent, with each other and with Apply.
	Query(ctx context.Context, group *Group, request []byte) ([]byte, error)
}

// GroupConfig describes a replica.
type GroupConfig struct {
	ID      GroupID
	Machine Machine
	// Format is the newest version of the machine's commands and keys that this binary
	// reads. A replica refuses a state or an entry with a higher one.
	Format uint32
	// WriteFormat returns the version that every member is known to read. A leader stamps
	// it on its entries, and a state keeps the highest stamp that it has applied. Nil means Format.
	WriteFormat func() uint32
	// Expired, if set, returns an index before which some entries hold data that the
	// machine has deleted. Those entries are not kept for long for a member that is away.
	Expired func() uint64
	// Small suits a group with few writes that followers act on. Its log is in
	// bbolt, followers hear of each commit at once, and its state is synced as
	// it is applied, so it is current after a restart even with no leader.
	Small bool
	// Bootstrap founds the group with these voters, unless the replica has
	// data. Each of these nodes must be given the same list. Without it, a replica
	// with no data waits for a leader to add it.
	Bootstrap []NodeID
}
