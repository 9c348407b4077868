package raftlog

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hookwheel/hookwheel/raftlog/internal/batch"
	"github.com/hookwheel/hookwheel/sched/wake"
)

// route is how this node reaches one group's leader, whether or not it has a
// replica of the group. Its watcher keeps it current (election.go).
type route struct {
	host  *Host
	id    GroupID
	group atomic.Pointer[Group]
	path  atomic.Pointer[path]
	wake  wake.Signal // for the watcher

	mu       sync.Mutex
	replicas []NodeID
	local    *leadership
	remote   *forwarder
}

// path is a route at one moment.
type path struct {
	leader NodeID       // empty if none is known
	queue  *batch.Queue // takes commands to it
	// ctx ends when another path replaces this one, so that nothing goes on
	// waiting for a former leader.
	ctx    context.Context
	cancel context.CancelFunc
}

// forwarder takes batches of commands to a leader on another node.
type forwarder struct {
	leader NodeID
	queue  *batch.Queue
	stop   context.CancelFunc
}

func newRoute(h *Host, id GroupID) *route {
	r := &route{host: h, id: id, wake: wake.New()}
	r.publish()
	return r
}

func (r *route) publish() {
	next := new(path)
	if r.local != nil {
		next.leader, next.queue = r.host.id, r.local.queue
	} else if r.remote != nil {
		next.leader, next.queue = r.remote.leader, r.remote.queue
	}
	if current := r.path.Load(); current != nil && current.queue == next.queue {
		return
	}
	next.ctx, next.cancel = context.WithCancel(r.host.ctx)
	if previous := r.path.Swap(next); previous != nil {
		previous.cancel()
	}
}

func (r *route) setGroup(g *Group) {
	r.group.Store(g)
	r.wake.Send()
}

func (r *route) closeGroup() error {
	if g := r.group.Load(); g != nil {
		return g.close()
	}
	return nil
}

func (r *route) setLeadership(l *leadership) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.local = l
	r.publish()
}

// setRemoteLeader points the route at another node, or at none. Only the watcher calls it.
func (r *route) setRemoteLeader(leader NodeID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.remote != nil {
		if r.remote.leader == leader {
			return
		}
		r.remote.stop()
		r.remote = nil
	}
	if leader != "" {
		ctx, stop := context.WithCancel(r.host.ctx)
		f := &forwarder{leader: leader, queue: batch.NewQueue(&r.host.queues), stop: stop}
		r.remote = f
		r.host.watchers.Go(func() {
			f.queue.Run(ctx, func(ctx context.Context, commands [][]byte, charges []Charge) ([][]byte, error) {
				return r.forward(ctx, leader, commands, charges)
			})
		})
	}
	r.publish()
}

// SetReplicas says on which nodes to look for a group's leader. A node needs it
// for groups of which it is not a member.
func (h *Host) SetReplicas(id GroupID, nodes []NodeID) {
	r := h.route(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.replicas, nodes) {
		r.replicas = slices.Clone(nodes)
		r.wake.Send()
	}
}

func (r *route) hasReplicaOn(node NodeID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.replicas, node)
}

// Leader returns the node to which a group's proposals go now, or "".
func (h *Host) Leader(id GroupID) NodeID {
	if p := h.route(id).path.Load(); p.ctx.Err() == nil {
		return p.leader
	}
	return ""
}

// HasLeader reports whether a leader of the group is known and in contact.
func (h *Host) HasLeader(id GroupID) bool { return h.Leader(id) != "" }
