package dataplane

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/internal/destination/pull"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch"
	"github.com/hookwheel/hookwheel/dataplane/internal/handoff"
	"github.com/hookwheel/hookwheel/dataplane/internal/notify"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/retention"
	"github.com/hookwheel/hookwheel/raftlog"
)

// GroupOf returns the Raft group of a partition.
func GroupOf(number int) raftlog.GroupID { return partition.GroupOf(uint16(number)) }

// PartitionConfig describes a new replica of a partition. The caller sets
// Bootstrap and starts it on the plane's host.
func (p *Plane) PartitionConfig(number int) raftlog.GroupConfig {
	reclaimer := &retention.Reclaimer{Host: p.host, Group: GroupOf(number), Clock: p.intake.Clock, Logger: p.logger.With("partition", number)}
	r := &replica{Machine: partition.NewMachine(uint16(number)), plane: p, number: uint16(number), reclaimer: reclaimer}
	return raftlog.GroupConfig{ID: GroupOf(number), Format: StateFormat, WriteFormat: p.table.WriteFormat, Machine: r, Expired: r.deadlines.Expired}
}

// replica joins a partition's state machine to the work that its leader does.
type replica struct {
	*partition.Machine
	plane     *Plane
	number    uint16
	reclaimer *retention.Reclaimer
	deadlines retention.LogDeadlines
	leader    atomic.Pointer[leader] // Nil on a follower.
}

// leader is what runs during one leadership.
type leader struct {
	dispatch  *dispatch.Partition
	pull      *pull.Partition
	forwarder *handoff.Forwarder
	notifier  *notify.Notifier
	sweeper   *retention.Sweeper
}

// Load implements raftlog.Machine.
func (r *replica) Load(state pebble.Reader, appliedIndex uint64) error {
	r.plane.lookups.Recent(r.number).Reset(appliedIndex)
	return errors.Join(r.deadlines.Load(partition.Reader{Store: state}, appliedIndex), r.Machine.Load(state, appliedIndex))
}

// Apply implements raftlog.Machine.
func (r *replica) Apply(state pebble.Reader, batch *pebble.Batch, commands []raftlog.Command) error {
	r.Following = r.leader.Load() == nil
	return r.Machine.Apply(state, batch, commands)
}

// Applied implements raftlog.Machine.
func (r *replica) Applied(index uint64) {
	changes := r.Changes()
	defer changes.Reset() // The next entry may hold no command, and so come without an Apply.
	r.plane.lookups.Recent(r.number).Add(index, changes.Events)
	r.deadlines.Applied(index, changes)
	if changes.SweptMS != 0 {
		r.reclaimer.Swept(changes.SweptMS)
	}
	l := r.leader.Load()
	if l == nil {
		return
	}
	l.dispatch.Observe(changes.Deliveries)
	r.plane.meter.Committed(&changes.Work)
	r.plane.tracer.Attempts(changes.Work.Attempts)
	if changes.WakeSweeper {
		l.sweeper.Wake()
	}
	for _, target := range changes.Outboxes {
		l.forwarder.Wake(target)
	}
	for _, queue := range changes.Queues {
		l.notifier.Observe(queue.ID, queue.State)
	}
}

// Lead implements raftlog.Machine.
func (r *replica) Lead(ctx context.Context, group *raftlog.Group) {
	p, local := r.plane, partition.Replica{Number: r.number, Group: group}
	l := &leader{
		dispatch:  p.dispatcher.Begin(ctx, local),
		forwarder: handoff.New(ctx, p.host, local, p.logger),
		notifier:  p.notifiers.Begin(local),
	}
	l.pull = p.pull.Begin(ctx, local, l.dispatch)
	l.sweeper = retention.New(retention.Config{
		Partition: local, Table: p.table, Clock: p.intake.Clock, Logger: p.logger.With("partition", r.number), Attempting: l.dispatch.Attempting,
	})
	// Commits are observed before the store is read, so nothing falls between the two.
	r.leader.Store(l)
	defer r.leader.Store(nil)
	for err := local.Read(l.resume); err != nil && ctx.Err() == nil; err = local.Read(l.resume) {
		p.logger.Error("cannot read a partition's queues; trying again", "partition", r.number, "error", err)
		clock.Sleep(ctx, time.Second)
	}

	var duties sync.WaitGroup
	duties.Go(l.dispatch.Run)
	duties.Go(l.dispatch.Reschedule)
	duties.Go(l.pull.Run)
	duties.Go(func() { p.Operations.Lead(ctx, r.number, local) })
	duties.Go(func() { l.sweeper.Run(ctx) })
	duties.Go(func() { l.notifier.Run(ctx) })
	l.forwarder.Wait()
	duties.Wait()
}

// resume reads one record per queue and outbox, and none of the backlog.
func (l *leader) resume(store partition.Reader) error {
	return errors.Join(l.forwarder.Resume(store), store.Queues(keys.AllQueues(nil), func(id partition.QueueID, state *record.Queue) {
		l.dispatch.Resume(id, state)
		l.notifier.Observe(id, state)
	}))
}

// Query implements raftlog.Machine.
func (r *replica) Query(ctx context.Context, group *raftlog.Group, request []byte) ([]byte, error) {
	var query record.Query
	if query.UnmarshalVTUnsafe(request) != nil || query.GetListen() == nil && query.GetHold() == nil {
		return r.plane.lookups.Answer(ctx, partition.Replica{Number: r.number, Group: group}, request)
	}
	l := r.leader.Load()
	if l == nil {
		return nil, errors.New("its leader has only just been elected")
	}
	if listen := query.GetListen(); listen != nil {
		return l.pull.Answer(ctx, listen)
	}
	return nil, r.answerHold(query.GetHold())
}
