package filter

import (
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// Gate bounds the number of events whose filters use much time or memory at once. Each project
// waits in a queue of its own first, so at most as many of its events as the gate has slots are
// ahead of another project's event.
type Gate struct {
	slots chan struct{}

	mu     sync.Mutex
	queues map[ids.ID]*queue
}

// queue counts the events of one project that are in the gate or wait for it.
type queue struct {
	front  chan struct{}
	events int
}

// NewGate returns a gate for that many events.
func NewGate(slots int) *Gate {
	return &Gate{slots: make(chan struct{}, slots), queues: make(map[ids.ID]*queue)}
}

// Enter waits for a slot, which Leave gives back.
func (g *Gate) Enter(project ids.ID) {
	g.count(project, 1).front <- struct{}{}
	g.slots <- struct{}{}
}

// Leave gives back the slot that Enter took.
func (g *Gate) Leave(project ids.ID) {
	<-g.slots
	<-g.count(project, -1).front
}

// count changes the length of a project's queue, which exists only while it is in use.
func (g *Gate) count(project ids.ID, change int) *queue {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.queues[project]
	if l == nil {
		l = &queue{front: make(chan struct{}, cap(g.slots))}
		g.queues[project] = l
	}
	if l.events += change; l.events == 0 {
		delete(g.queues, project)
	}
	return l
}
