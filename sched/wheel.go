package sched

import (
	"math/bits"
	"time"
)

// A tick is a millisecond of wall-clock time, because due times are stored and
// outlive the process. Read as a base-64 number, it has one digit per level.
type tick uint64

const (
	digitBits     = 6
	slotsPerLevel = 1 << digitBits
	levelCount    = 10

	// unixEpoch lies in the middle of the ticks, 18 million years from either end.
	unixEpoch = 1 << (digitBits*levelCount - 1)
)

// tickAt returns the tick that holds t.
func tickAt(t time.Time) tick {
	const reach = unixEpoch/1000 - 1
	seconds := min(max(t.Unix(), -reach), reach)
	return tick(unixEpoch + seconds*1000 + int64(t.Nanosecond())/int64(time.Millisecond))
}

// tickFrom returns the first tick that does not start before t.
func tickFrom(t time.Time) tick {
	if t.Nanosecond()%int(time.Millisecond) != 0 {
		return tickAt(t) + 1
	}
	return tickAt(t)
}

func (t tick) time() time.Time { return time.UnixMilli(int64(t) - unixEpoch) }

func (t tick) digit(level int) int { return int(t >> (digitBits * level) % slotsPerLevel) }

// partingLevel returns the highest level at which two unequal ticks differ.
func partingLevel(a, b tick) int { return (bits.Len64(uint64(a^b)) - 1) / digitBits }

// Timer is an entry of a [Wheel]. Its owner embeds it, so arming it never
// allocates. The zero value is unarmed; it must not be copied while armed.
type Timer[T any] struct {
	Value T

	due  tick
	turn Turn[*Timer[T]]
}

// Armed reports whether the timer is set and has not fired yet.
func (t *Timer[T]) Armed() bool { return t.turn.Waiting() }

type slot[T any] struct {
	timers Turns[*Timer[T]]
	// No timer here is due before earliest. Canceling does not raise it, which
	// costs at most one needless wake-up.
	earliest tick
}

func (s *slot[T]) add(t *Timer[T]) {
	if s.timers.Len() == 0 || t.due < s.earliest {
		s.earliest = t.due
	}
	s.timers.Join(&t.turn)
}

type level[T any] struct {
	slots [slotsPerLevel]slot[T]
	// used has a bit for each slot that may hold timers.
	used uint64
}

// Wheel is a hierarchical timing wheel with a resolution of one millisecond.
//
// A timer waits at the highest level where its tick differs from the cursor,
// in the slot of its digit there. When the cursor enters that slot, the timer
// cascades to a lower level, so it moves at most once per level. The cursor
// leaps from one used slot to the next: passing time costs nothing in itself.
type Wheel[T any] struct {
	cursor  tick
	levels  [levelCount]level[T]
	reached slot[T] // timers at or behind the cursor
	firing  Turns[*Timer[T]]
}

// NewWheel returns an empty wheel whose time is start.
func NewWheel[T any](start time.Time) *Wheel[T] {
	return &Wheel[T]{cursor: tickAt(start)}
}

// Set arms t for at, rounded up to a whole millisecond, in place of any time
// that it had. It takes constant time.
func (w *Wheel[T]) Set(t *Timer[T], at time.Time) {
	t.turn.Leave()
	t.turn.Value, t.due = t, tickFrom(at)
	w.place(t)
}

// Cancel disarms t, if it is armed. It takes constant time.
func (w *Wheel[T]) Cancel(t *Timer[T]) { t.turn.Leave() }

// Next returns when to call Advance, which may be in the past, or false if no
// timer is armed. It is the first timer's time, or earlier if a timer was
// canceled or moved.
func (w *Wheel[T]) Next() (time.Time, bool) {
	if w.reached.timers.Len() > 0 {
		return w.reached.earliest.time(), true
	}
	if s, _ := w.firstSlot(); s != nil {
		return s.earliest.time(), true
	}
	return time.Time{}, false
}

// Advance disarms every timer that is due at now and calls fire with its
// value: first those that were set in the wheel's past, then the others by
// time. The clock may have jumped either way since the last call.
//
// fire may set and cancel timers, but not call Advance. A timer that it sets
// waits for the next call even if it is due, so Advance always returns.
func (w *Wheel[T]) Advance(now time.Time, fire func(T)) {
	target := tickAt(now)
	if target < w.cursor {
		w.rewind(target)
	}
	for {
		for t, ok := w.reached.timers.Pop(); ok; t, ok = w.reached.timers.Pop() {
			w.firing.Join(&t.turn)
		}
		s, start := w.firstSlot()
		if s == nil || start > target {
			break
		}
		w.cursor = start
		w.cascade(s)
	}
	w.cursor = target
	for t, ok := w.firing.Pop(); ok; t, ok = w.firing.Pop() {
		fire(t.Value)
	}
}

func (w *Wheel[T]) place(t *Timer[T]) {
	if t.due <= w.cursor {
		w.reached.add(t)
		return
	}
	n := partingLevel(t.due, w.cursor)
	digit := t.due.digit(n)
	w.levels[n].slots[digit].add(t)
	w.levels[n].used |= 1 << digit
}

// cascade places the timers of s anew, after the cursor has moved.
func (w *Wheel[T]) cascade(s *slot[T]) {
	for range s.timers.Len() {
		t, _ := s.timers.Pop()
		w.place(t)
	}
}

// rewind follows a clock that stepped back. Timers at and above the level
// where the two times part are already where they belong.
func (w *Wheel[T]) rewind(target tick) {
	parting := partingLevel(target, w.cursor)
	w.cursor = target
	for n := range parting {
		for digit := range slotsPerLevel {
			w.cascade(&w.levels[n].slots[digit])
		}
	}
	w.cascade(&w.reached)
}

// firstSlot returns the next slot with timers, or nil, and its first tick.
func (w *Wheel[T]) firstSlot() (*slot[T], tick) {
	for n := range w.levels {
		l := &w.levels[n]
		for ; l.used != 0; l.used &= l.used - 1 {
			if s := &l.slots[bits.TrailingZeros64(l.used)]; s.timers.Len() > 0 {
				return s, s.earliest >> (digitBits * n) << (digitBits * n)
			}
		}
	}
	return nil, 0
}
