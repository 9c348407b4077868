package clock

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Probation is how long a node must run with a step of its clock before it
	// believes that step, unless another node confirms it sooner.
	Probation = 24 * time.Hour
	// jitter is the largest apparent step that comes only from reading two clocks one after the
	// other.
	jitter = 20 * time.Millisecond
	// largestOffset keeps sums of offsets from overflowing.
	largestOffset = 100 * 365 * 24 * time.Hour
)

// Guard is a node's Clock. It counts time on the monotonic clock, and follows the
// system clock only in Check, so a step of that never takes effect unexamined.
//
// It keeps two times. Now is the system clock's, unless a majority of the cluster agrees on
// another. Confirmed follows Now through small steps at once, and through a large one only when
// that has lasted for Probation or a peer has confirmed it. A node cannot tell how long it was
// stopped, so a restart counts as a step forward.
//
// Its times have no monotonic reading. It is safe for concurrent use.
type Guard struct {
	monotonic Clock
	system    func() time.Time
	origin    time.Time // This is the monotonic clock's time when the guard was made.
	// Both times are kept as their offset from the monotonic clock.
	now, confirmed atomic.Int64

	mu sync.Mutex
	// Now has differed from Confirmed by at least step, in the same direction, for the duration
	// stepAge.
	step, stepAge time.Duration
	checkedAt     time.Duration
	// isNew is true until a node with no record has founded a cluster, or has taken over a member's confirmed time.
	isNew  bool
	alarms map[*guardAlarm]struct{}
}

type guardAlarm struct {
	ring func()
	stop func()
}

// Record is what a Guard must remember across a restart.
type Record struct {
	Confirmed time.Time     `json:"confirmed"`
	Step      time.Duration `json:"step_ns"`
	Stood     time.Duration `json:"stood_ns"`
}

// NewGuard returns a guard of the clock that system reads. It uses monotonic only to
// measure time. A new node has a zero record.
func NewGuard(monotonic Clock, system func() time.Time, last Record) *Guard {
	g := &Guard{
		monotonic: monotonic, system: system, origin: monotonic.Now(),
		step: last.Step, stepAge: last.Stood, isNew: last.Confirmed.IsZero(), alarms: map[*guardAlarm]struct{}{},
	}
	now := g.offsetOf(system())
	g.now.Store(int64(now))
	g.confirmed.Store(int64(now))
	if !g.isNew {
		g.confirmed.Store(int64(g.offsetOf(last.Confirmed)))
		g.confirm(now, nil)
	}
	return g
}

func (g *Guard) elapsed() time.Duration { return g.monotonic.Now().Sub(g.origin) }

func (g *Guard) at(offset int64) time.Time {
	return g.origin.Round(0).Add(g.elapsed() + time.Duration(offset))
}

func (g *Guard) offsetOf(t time.Time) time.Duration {
	return min(max(t.Round(0).Sub(g.at(0)), -largestOffset), largestOffset)
}

// Now implements Clock.
func (g *Guard) Now() time.Time { return g.at(g.now.Load()) }

// Confirmed implements Clock.
func (g *Guard) Confirmed() time.Time { return g.at(g.confirmed.Load()) }

// Unconfirmed returns how far Now is ahead of Confirmed, which is negative if it is behind.
func (g *Guard) Unconfirmed() time.Duration {
	return time.Duration(g.now.Load() - g.confirmed.Load())
}

// Alarm implements Clock.
func (g *Guard) Alarm(at time.Time, ring func()) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	alarm := &guardAlarm{ring: ring}
	remove := func() (wasSet bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		_, wasSet = g.alarms[alarm]
		delete(g.alarms, alarm)
		return wasSet
	}
	due := g.origin.Add(at.Add(-time.Duration(g.now.Load())).Round(0).Sub(g.origin.Round(0)))
	alarm.stop = g.monotonic.Alarm(due, func() {
		if remove() {
			ring()
		}
	})
	g.alarms[alarm] = struct{}{}
	return func() {
		remove()
		alarm.stop()
	}
}

// Record returns what the next start should be given.
func (g *Guard) Record() Record {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isNew {
		return Record{}
	}
	return Record{Confirmed: g.Confirmed().UTC(), Step: g.step, Stood: g.stepAge}
}

// Trust takes the system clock of a new node as confirmed. A cluster's founders call it, since they
// have no peer to ask.
func (g *Guard) Trust() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isNew = false
}

// Reading is what one node tells the others of its clock. A zero time is unknown.
type Reading struct {
	System, Confirmed time.Time
}

// After returns what the reading has become once d has passed.
func (r Reading) After(d time.Duration) Reading {
	for _, t := range []*time.Time{&r.System, &r.Confirmed} {
		if !t.IsZero() {
			*t = t.Add(d)
		}
	}
	return r
}

// Read returns this node's reading. A new node confirms nothing, since its system clock is all that it knows.
func (g *Guard) Read() Reading {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isNew {
		return Reading{System: g.system()}
	}
	return Reading{System: g.system(), Confirmed: g.Confirmed()}
}

// Verdict is the result of a Check.
type Verdict struct {
	// Agreed says that a majority of the cluster agrees with the system clock.
	Agreed bool
	// Wrong, unless it is zero, is how far the system clock is ahead of a majority that agrees on another time.
	Wrong time.Duration
	// Stepped is how far the check has moved Now.
	Stepped time.Duration
}

// Check compares the system clock with those of the cluster's other members, of
// which peers has one reading each, and sets Now and Confirmed. Call it often.
func (g *Guard) Check(peers []Reading) (verdict Verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	system, before := g.offsetOf(g.system()), time.Duration(g.now.Load())
	clocks := []time.Duration{system}
	for _, peer := range peers {
		if !peer.System.IsZero() {
			clocks = append(clocks, g.offsetOf(peer.System))
		}
	}
	hasMajority := func(offset time.Duration) bool {
		others := slices.DeleteFunc(slices.Clone(clocks), func(other time.Duration) bool { return !agree(offset, other) })
		return len(others) > (len(peers)+1)/2
	}
	now := system
	if verdict.Agreed = hasMajority(system); !verdict.Agreed {
		if i := slices.IndexFunc(clocks, hasMajority); i >= 0 && !agree(system, clocks[i]) {
			verdict.Wrong, now = system-clocks[i], clocks[i]
			if agree(before, now) {
				now = before
			}
		}
	}
	if (now - before).Abs() <= jitter {
		now = before
	}
	g.now.Store(int64(now))
	g.confirm(now, peers)
	if verdict.Stepped = now - before; verdict.Stepped != 0 {
		g.ringAll()
	}
	return verdict
}

func agree(a, b time.Duration) bool { return (a - b).Abs() <= MaxSkew }

// confirm moves Confirmed as far towards now as is known to be right.
func (g *Guard) confirm(now time.Duration, peers []Reading) {
	confirmed := g.confirmedByPeers(now, peers)
	if confirmed != time.Duration(g.confirmed.Load()) {
		g.step = 0
	}
	elapsed := g.elapsed()
	switch step := now - confirmed; {
	case step.Abs() <= MaxSkew:
		confirmed, g.step, g.stepAge = now, 0, 0
	case g.step == 0 || (step < 0) != (g.step < 0):
		g.step, g.stepAge = step, 0
	default:
		// A further step in the same direction must wait for its own probation.
		if step.Abs() < g.step.Abs() {
			g.step = step
		}
		if g.stepAge += elapsed - g.checkedAt; g.stepAge >= Probation {
			confirmed, g.step, g.stepAge = confirmed+g.step, step-g.step, 0
		}
	}
	g.checkedAt = elapsed
	g.confirmed.Store(int64(confirmed))
}

// confirmedByPeers returns the offset nearest to now that this node, or a peer whose clock
// agrees with now, has confirmed. A new node starts from any peer's in place of its own.
func (g *Guard) confirmedByPeers(now time.Duration, peers []Reading) time.Duration {
	confirmed := time.Duration(g.confirmed.Load())
	for _, peer := range peers {
		if peer.Confirmed.IsZero() {
			continue
		}
		theirs := g.offsetOf(peer.Confirmed)
		nearer := agree(now, theirs) || (now-theirs).Abs()+MaxSkew < (now-confirmed).Abs()
		if g.isNew || nearer && agree(now, g.offsetOf(peer.System)) {
			confirmed, g.isNew = theirs, false
		}
	}
	return confirmed
}

func (g *Guard) ringAll() {
	for alarm := range g.alarms {
		alarm.stop()
		go alarm.ring()
	}
	clear(g.alarms)
}
