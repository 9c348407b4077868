package clock

import (
	"sync"
	"time"
)

// Manual is a clock for tests, which moves only when told to.
type Manual struct {
	mu     sync.Mutex
	now    time.Time
	alarms map[*alarm]struct{}
}

type alarm struct {
	at   time.Time
	ring func()
}

// NewManual returns a clock that stands at start.
func NewManual(start time.Time) *Manual {
	return &Manual{now: start, alarms: map[*alarm]struct{}{}}
}

// Now returns where the clock stands.
func (m *Manual) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// Confirmed implements Clock. All of a manual clock's moves count as time that has passed.
func (m *Manual) Confirmed() time.Time { return m.Now() }

// Alarm implements Clock.
func (m *Manual) Alarm(at time.Time, ring func()) (stop func()) {
	set := &alarm{at: at, ring: ring}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.alarms[set] = struct{}{}
	m.ringDue()
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.alarms, set)
	}
}

// Advance moves the clock by d, which may be negative, and rings what is due.
func (m *Manual) Advance(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now = m.now.Add(d)
	m.ringDue()
}

func (m *Manual) ringDue() {
	for set := range m.alarms {
		if !set.at.After(m.now) {
			delete(m.alarms, set)
			go set.ring()
		}
	}
}
