package raftlog

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// bytesPerCommand is how many bytes cost a leader about as much as one more command.
	bytesPerCommand = 4 << 10
	// loadMemory is the time constant of a load's moving average.
	loadMemory = 10 * time.Second
)

// meter counts a replica's work since it started.
type meter struct {
	commands, appliedBytes, receivedBytes, copies atomic.Uint64

	mu     sync.Mutex
	readAt time.Time
	work   float64 // This is the total as of readAt.
	load   float64
}

// Counters are totals since the replica started.
type Counters struct {
	// AppliedBytes is the size of the entries applied, and ReceivedBytes that of the entries and copies received.
	AppliedBytes, ReceivedBytes uint64
	// Copies counts the copies that began from nothing.
	Copies uint64
}

func (m *meter) countApplied(commands, bytes int) {
	m.commands.Add(uint64(commands))
	m.appliedBytes.Add(uint64(bytes))
}

// Counters returns the replica's totals.
func (g *Group) Counters() Counters {
	m := &g.meter
	return Counters{AppliedBytes: m.appliedBytes.Load(), ReceivedBytes: m.receivedBytes.Load(), Copies: m.copies.Load()}
}

// Load returns the work that the replica has lately applied in a second: one for each
// command, and one for each 4 KiB. It is the same whichever replica leads.
func (g *Group) Load() float64 {
	m := &g.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	work := float64(m.commands.Load()) + float64(m.appliedBytes.Load())/bytesPerCommand
	if elapsed := time.Since(m.readAt); m.readAt.IsZero() {
		m.readAt, m.work = time.Now(), work
	} else if elapsed > loadMemory/100 {
		weight := -math.Expm1(-elapsed.Seconds() / loadMemory.Seconds())
		m.load += weight * ((work-m.work)/elapsed.Seconds() - m.load)
		m.readAt, m.work = time.Now(), work
	}
	return m.load
}

// busy reports whether the host has enough live traffic for a copy to get in its way.
func (h *Host) busy() bool {
	const busyLoad = 200
	total := 0.0
	for _, g := range h.groups() {
		total += g.Load()
	}
	return total > busyLoad
}
