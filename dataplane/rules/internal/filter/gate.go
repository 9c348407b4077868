package filter

import (
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// Gate bounds the events whose filters take much time or memory at once. A
// project's backlog waits in a line of its own, so that no more of its events are
// ahead of another project's than the gate has places.
type Gate struct {
	places chan struct{}

	mu    sync.Mutex
	lines map[ids.ID]*line
}

// line holds the events of one project that are in the gate or wait for it.
type line struct {
	front  chan struct{}
	events int
}

// NewGate returns a gate for that many events.
func NewGate(places int) *Gate {
	return &Gate{places: make(chan struct{}, places), lines: make(map[ids.ID]*line)}
}

// Enter waits for a place, which Leave gives back.
func (g *Gate) Enter(project ids.ID) {
	g.count(project, 1).front <- struct{}{}
	g.places <- struct{}{}
}

// Leave gives back the place that Enter took.
func (g *Gate) Leave(project ids.ID) {
	<-g.places
	<-g.count(project, -1).front
}

// count changes the length of a project's line, which is kept only while in use.
func (g *Gate) count(project ids.ID, change int) *line {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.lines[project]
	if l == nil {
		l = &line{front: make(chan struct{}, cap(g.places))}
		g.lines[project] = l
	}
	if l.events += change; l.events == 0 {
		delete(g.lines, project)
	}
	return l
}
