package spread

import (
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	// stretch is how long events keep going to the same few partitions, so that they share log entries and fsyncs.
	stretch = 250 * time.Millisecond
	// memory is the time in which the weight of a past event in a partition's load falls to about a third.
	memory = time.Second
	// tolerance is how far above the mean a node's load may be before it passes events on, which costs more than keeping them.
	tolerance = 1.08
	// leastDivided is the load below which a node keeps its events, since so few say nothing about the next ones.
	leastDivided = 10
	// processorsPerPartition is about how many processors one busy partition can use.
	processorsPerPartition = 2
)

// Leaders says who leads each partition, as *raftlog.Host does.
type Leaders interface {
	NodeID() raftlog.NodeID
	Leader(raftlog.GroupID) raftlog.NodeID
}

// Balancer chooses the partitions of events that may go anywhere. It keeps them on this node while that has
// no more than its share of all events, and gives the rest to the nodes that have less. It learns the others'
// loads from the commits that this node's replicas apply, so it needs no calls. It is safe for concurrent use.
type Balancer struct {
	Leaders Leaders
	Table   *routing.Table

	plan atomic.Pointer[plan]

	mu    sync.Mutex
	loads map[uint16]*load
}

// load counts a partition's recent events.
type load struct {
	// applied are all that this node's replica has seen, if it has one, and placed those that this node chose it for.
	applied, placed float64
}

// plan is where events go during one stretch.
type plan struct {
	made    time.Time
	stretch int64
	choices []choice
}

type choice struct {
	partition uint16
	// upTo is the part of all events that this choice and the earlier ones get.
	upTo   float64
	placed atomic.Int64
}

func (b *Balancer) loadOf(number uint16) *load {
	if b.loads[number] == nil {
		if b.loads == nil {
			b.loads = map[uint16]*load{}
		}
		b.loads[number] = new(load)
	}
	return b.loads[number]
}

// Applied counts the events of a commit that one of this node's replicas has applied.
func (b *Balancer) Applied(number uint16, events int) {
	if events == 0 || b.plan.Load() == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loadOf(number).applied += float64(events)
}

// Place returns the partition for some events that stay together.
func (b *Balancer) Place(events int, now time.Time) uint16 {
	p := b.plan.Load()
	if p == nil || p.stretch != stretchOf(now) {
		p = b.replan(p, now)
	}
	c := p.pick()
	if b.Leaders.Leader(partition.GroupOf(c.partition)) == "" {
		c = b.replan(p, now).pick()
	}
	c.placed.Add(int64(events))
	return c.partition
}

// stretchOf numbers the stretches by the clock, so that nodes which pass events to one leader choose the same partition.
func stretchOf(now time.Time) int64 { return now.UnixMilli() / stretch.Milliseconds() }

func (p *plan) pick() *choice {
	at, last := rand.Float64(), len(p.choices)-1
	for i := range last {
		if at < p.choices[i].upTo {
			return &p.choices[i]
		}
	}
	return &p.choices[last]
}

// replan replaces a plan, unless another caller has done so.
func (b *Balancer) replan(old *plan, now time.Time) *plan {
	b.mu.Lock()
	defer b.mu.Unlock()
	if current := b.plan.Load(); current != old {
		return current
	}
	if old != nil {
		b.age(old, now)
	}
	led, others, own := map[raftlog.NodeID][]uint16{}, map[raftlog.NodeID]float64{}, 0.0
	for number := range uint16(max(b.Table.Partitions(), 1)) {
		node, l := b.Leaders.Leader(partition.GroupOf(number)), b.loadOf(number)
		led[node] = append(led[node], number)
		others[node] += max(l.applied-l.placed, 0)
		own += l.placed
	}
	if len(led) > 1 { // If no partition has a leader, events wait for the election in any of them.
		delete(others, "")
	}
	next, upTo := &plan{made: now, stretch: stretchOf(now)}, 0.0
	parts := divide(max(own, 1), others, b.Leaders.NodeID())
	for _, node := range slices.Sorted(maps.Keys(parts)) {
		atOnce := min(max(runtime.GOMAXPROCS(0)/processorsPerPartition, 1), len(led[node]))
		for i := range int64(atOnce) {
			upTo += parts[node] / float64(atOnce)
			next.choices = append(next.choices, choice{partition: led[node][(next.stretch+i)%int64(len(led[node]))], upTo: upTo})
		}
	}
	b.plan.Store(next)
	return next
}

// age adds a plan's events to the loads, and makes all that they have counted weigh less.
func (b *Balancer) age(old *plan, now time.Time) {
	for i := range old.choices {
		b.loadOf(old.choices[i].partition).placed += float64(old.choices[i].placed.Load())
	}
	kept := math.Exp(-now.Sub(old.made).Abs().Seconds() / memory.Seconds())
	for _, l := range b.loads {
		l.applied, l.placed = l.applied*kept, l.placed*kept
	}
}

// divide returns the parts of a node's own load that each leader should get, given the loads that they have from others.
func divide(own float64, others map[raftlog.NodeID]float64, self raftlog.NodeID) map[raftlog.NodeID]float64 {
	total := own
	for _, load := range others {
		total += load
	}
	mean := total / float64(len(others))
	parts, left := map[raftlog.NodeID]float64{}, 1.0
	if load, leads := others[self]; leads {
		if own < leastDivided || load+own <= tolerance*mean {
			return map[raftlog.NodeID]float64{self: 1}
		}
		// A node that takes in no more than its share goes above the mean, so that those which pass events
		// to it pass fewer. Otherwise nodes could go on passing events to each other for nothing.
		level := mean
		if own <= tolerance*mean {
			level *= tolerance
		}
		if load < level {
			parts[self] = (level - load) / own
			left -= parts[self]
		}
	}
	room := 0.0
	for node, load := range others {
		if node != self {
			room += max(mean-load, 0)
		}
	}
	for node, load := range others {
		if node != self && load < mean {
			parts[node] = left * (mean - load) / room
		}
	}
	return parts
}
