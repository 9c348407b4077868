package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hookwheel/hookwheel/raftlog"
)

// ErrDamaged means that a file in the data directory is damaged or missing.
var ErrDamaged = raftlog.ErrDamaged

// Damage names the replicas that a damaged file belongs to.
type Damage = raftlog.Damage

// RepairableError is damage that a node can repair from its peers. It must be started
// again with this as its Config.Damage, in a new process, since its stores may be stuck.
type RepairableError struct {
	error
	Damage []Damage
}

func (e RepairableError) Unwrap() error { return e.error }

// explain returns a RepairableError for damage that the node can repair from its peers. To other damage it
// adds advice for the operator.
func (n *Node) explain(err error) error {
	if !errors.Is(err, ErrDamaged) || n.dir == nil {
		return err
	}
	known := n.config.Damage
	if n.host != nil {
		known = n.host.Damage()
	}
	found, located := raftlog.DamageIn(n.dir.Store(), err)
	again := slices.ContainsFunc(known, func(d Damage) bool { return d.SharedLog == found.SharedLog && d.Group == found.Group })
	if located && !again && n.network != nil {
		return RepairableError{err, append(slices.Clone(known), found)}
	}
	return fmt.Errorf("%w. If other nodes hold replicas, empty this node's data directory and start it again with --join; otherwise restore a backup", err)
}
