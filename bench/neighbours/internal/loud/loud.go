// Package loud makes the traffic of a loud neighbour. Each neighbour runs in a process of its
// own, so that its goroutines do not delay those that measure the quiet sender.
package loud

import (
	"context"
	"slices"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// Placement is how close a neighbour is to the quiet sender. A greater one is closer.
type Placement int

// The placements. Anywhere is that of a neighbour which belongs to no project.
const (
	Anywhere Placement = iota
	OtherProject
	OtherChannel
	OtherEndpoints
)

func (p Placement) String() string { return [...]string{"any", "project", "channel", "endpoint"}[p] }

// Kind is one kind of neighbour.
type Kind struct {
	Name string
	// Size is how many connections, senders, endpoints or hosts it has in a full run.
	Size int
	// Closest is the last placement that differs from the one before it.
	Closest Placement
	// InAll makes it part of the row that runs several at once.
	InAll bool
	// QuietFilter and QuietTransform go on the quiet endpoint, so that it needs what this neighbour takes.
	QuietFilter, QuietTransform string
	// Evidence judges whether a neighbour of that size was loud.
	Evidence func(size int, noise Noise) summary.Checks

	// prepare makes what the neighbour needs, and sends no load yet.
	prepare func(*neighbour, context.Context) (start func(), err error)
}

// Kinds lists the neighbours.
func Kinds() []Kind {
	return []Kind{
		{Name: "idle", Size: 10_500, Closest: Anywhere, InAll: true, Evidence: heldEvidence, prepare: (*neighbour).idle},
		{Name: "uploads", Size: 306, Closest: OtherEndpoints, InAll: true, Evidence: heldEvidence, prepare: (*neighbour).uploads},
		{Name: "hanging", Size: 9000, Closest: OtherEndpoints, InAll: true, Evidence: hangingEvidence, prepare: (*neighbour).hanging},
		{Name: "flood", Size: 4000, Closest: OtherEndpoints, InAll: true, Evidence: floodEvidence, prepare: (*neighbour).flood},
		{Name: "fan-out", Size: 5000, Closest: OtherEndpoints, InAll: true, Evidence: fanOutEvidence, prepare: (*neighbour).fanOut},
		{Name: "search", Size: 8, Closest: OtherEndpoints, InAll: true, Evidence: searchEvidence, prepare: (*neighbour).search},
		{Name: "filters", Size: 50, Closest: OtherEndpoints, InAll: true, QuietFilter: modestFilter, Evidence: filterEvidence, prepare: (*neighbour).filters},
		{Name: "transforms", Size: 200, Closest: OtherEndpoints, QuietTransform: modestTransform, Evidence: transformEvidence, prepare: (*neighbour).transforms},
		{Name: "rejected", Size: 1000, Closest: OtherChannel, Evidence: rejectedEvidence, prepare: (*neighbour).rejected},
		{Name: "jobs", Size: 9000, Closest: OtherChannel, Evidence: hangingEvidence, prepare: (*neighbour).jobs},
	}
}

func kindNamed(name string) (Kind, bool) {
	kinds := Kinds()
	i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Name == name })
	return kinds[max(i, 0)], i >= 0
}

// Plan tells a neighbour's process what to do.
type Plan struct {
	Kind      string
	Size      int
	Placement Placement
	// History is how many deliveries a search goes through.
	History int
	Seed    uint64

	DataAddr, ControlAddr string
	// Key is an operator's key of the neighbour's project.
	Key string
	// Quiet is the quiet sender's channel, and QuietType the type of the events that are measured.
	Quiet     Channel
	QuietType string
}
