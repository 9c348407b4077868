package sched

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const year = 365 * 24 * time.Hour

func epoch() time.Time { return time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC) }

func roundUp(t time.Time) time.Time { return t.Add(time.Millisecond - 1).Truncate(time.Millisecond) }

// anySpan is as likely to be microseconds as years.
func anySpan(random *rand.Rand) time.Duration {
	return time.Duration(random.Int64N(1 << (10 + random.IntN(49))))
}

func TestWheelMatchesAMap(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 2))
		now := epoch()
		wheel := NewWheel[int](now)
		timers := make([]Timer[int], 40)
		model := map[int]time.Time{}
		for step := range 2000 {
			n := random.IntN(len(timers))
			switch action := random.IntN(20); {
			case action < 10:
				at := now.Add(anySpan(random))
				if action == 0 {
					at = now.Add(-anySpan(random))
				}
				timers[n].Value = n
				wheel.Set(&timers[n], at)
				model[n] = roundUp(at)
			case action < 12:
				wheel.Cancel(&timers[n])
				delete(model, n)
			case action < 14: // The wheel may be used before it hears of the step.
				now = now.Add(-anySpan(random))
			default:
				if next, ok := wheel.Next(); ok && action < 18 {
					now = next.Add(time.Duration(random.IntN(3) - 1))
				} else {
					now = now.Add(anySpan(random))
				}
				wheel.Advance(now, func(n int) {
					if due, armed := model[n]; !armed || due.After(now) {
						t.Fatalf("seed %d step %d: timer %d (armed %t, due %s) fired at %s", seed, step, n, armed, due, now)
					}
					delete(model, n)
				})
				if next, ok := wheel.Next(); ok && !next.After(now) {
					t.Fatalf("seed %d step %d: Next() = %s after advancing to %s", seed, step, next, now)
				}
			}
			next, ok := wheel.Next()
			if _, armed := model[n]; ok != (len(model) > 0) || timers[n].Armed() != armed {
				t.Fatalf("seed %d step %d: the wheel and the model disagree on what is armed", seed, step)
			}
			for n, due := range model {
				if next.After(due) {
					t.Fatalf("seed %d step %d: Next() = %s would miss timer %d at %s", seed, step, next, n, due)
				}
			}
		}
	}
}

func TestWheelWakesOncePerTimer(t *testing.T) {
	waits := []time.Duration{time.Millisecond, 70 * time.Millisecond, time.Minute, 6 * time.Hour, 3 * year, 200 * year}
	wheel := NewWheel[time.Duration](epoch())
	for _, wait := range slices.Backward(waits) {
		wheel.Set(&Timer[time.Duration]{Value: wait}, epoch().Add(wait))
	}
	for _, wait := range waits {
		next, _ := wheel.Next()
		var fired []time.Duration
		wheel.Advance(next, func(wait time.Duration) { fired = append(fired, wait) })
		if !next.Equal(epoch().Add(wait)) || !slices.Equal(fired, []time.Duration{wait}) {
			t.Fatalf("woke after %s and fired %v, want %s", next.Sub(epoch()), fired, wait)
		}
	}
	if next, ok := wheel.Next(); ok {
		t.Errorf("an empty wheel asks to wake at %s", next)
	}
}

func TestWheelFiresInOrderAfterALeap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	wheel := NewWheel[time.Time](epoch())
	for range 1000 {
		at := roundUp(epoch().Add(anySpan(random)))
		wheel.Set(&Timer[time.Time]{Value: at}, at)
	}
	var fired []time.Time
	wheel.Advance(epoch().Add(50*year), func(at time.Time) { fired = append(fired, at) })
	if len(fired) != 1000 || !slices.IsSortedFunc(fired, time.Time.Compare) {
		t.Errorf("fired %d timers, want 1000 in order", len(fired))
	}
}

func TestWheelTakesExtremeTimes(t *testing.T) {
	wheel := NewWheel[string](epoch())
	wheel.Set(&Timer[string]{Value: "zero"}, time.Time{})
	wheel.Set(&Timer[string]{Value: "9999"}, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	wheel.Set(&Timer[string]{Value: "never"}, time.Unix(1<<60, 999_999_999))
	for _, step := range []struct {
		year int
		want string
	}{{2040, "zero"}, {9998, ""}, {10_000, "9999"}, {1_000_000, ""}} {
		fired := ""
		wheel.Advance(time.Date(step.year, 1, 1, 0, 0, 0, 0, time.UTC), func(name string) { fired += name })
		if fired != step.want {
			t.Errorf("in %d fired %q, want %q", step.year, fired, step.want)
		}
	}
}

func TestFireMaySetAndCancel(t *testing.T) {
	wheel := NewWheel[string](epoch())
	again, canceled, moved := &Timer[string]{Value: "again"}, &Timer[string]{Value: "canceled"}, &Timer[string]{Value: "moved"}
	now := epoch().Add(time.Second)
	for _, timer := range []*Timer[string]{again, canceled, moved} {
		wheel.Set(timer, now)
	}
	for range 2 {
		var fired []string
		wheel.Advance(now, func(name string) {
			fired = append(fired, name)
			wheel.Set(again, now)
			wheel.Cancel(canceled)
			wheel.Set(moved, now.Add(time.Hour))
		})
		if !slices.Equal(fired, []string{"again"}) {
			t.Fatalf("fired %v, want the first timer once", fired)
		}
	}
}

func TestWheelDoesNotAllocate(t *testing.T) {
	now := epoch()
	wheel := NewWheel[int](now)
	var timer Timer[int]
	allocations := testing.AllocsPerRun(100, func() {
		wheel.Set(&timer, now.Add(time.Hour))
		now, _ = wheel.Next()
		wheel.Advance(now, func(int) {})
	})
	if allocations != 0 {
		t.Errorf("a timer's life takes %v allocations", allocations)
	}
}

func BenchmarkSetAmongAMillionTimers(b *testing.B) {
	now := epoch()
	wheel := NewWheel[int](now)
	timers := make([]Timer[int], 1<<20)
	for n := range timers {
		wheel.Set(&timers[n], now.Add(time.Duration(n)*time.Second))
	}
	for n := 0; b.Loop(); n++ {
		wheel.Set(&timers[n%len(timers)], now.Add(time.Duration(n)*time.Millisecond))
	}
}
