package clock

import (
	"math/rand/v2"
	"testing"
	"time"
)

const day = 24 * time.Hour

// machine is a guard whose system clock is off from the true time by an error that the test sets.
type machine struct {
	*Guard
	truth *Manual
	error time.Duration
}

func newTruth() *Manual { return NewManual(time.UnixMilli(1_800_000_000_000)) }

// newMachine returns a founder.
func newMachine(truth *Manual, clockError time.Duration) *machine {
	m := newJoiner(truth, clockError)
	m.Trust()
	return m
}

func newJoiner(truth *Manual, clockError time.Duration) *machine {
	m := &machine{truth: truth, error: clockError}
	m.start(Record{})
	return m
}

func (m *machine) start(last Record) {
	m.Guard = NewGuard(m.truth, func() time.Time { return m.truth.Now().Add(m.error) }, last)
}

func (m *machine) restartAfter(downtime time.Duration) {
	last := m.Record()
	m.truth.Advance(downtime)
	m.start(last)
}

// run lets time pass on a lone node.
func (m *machine) run(d time.Duration) {
	for m.Check(nil); d > 0; d -= time.Minute {
		m.truth.Advance(time.Minute)
		m.Check(nil)
	}
}

func (m *machine) want(t *testing.T, now, earliest, latest time.Duration) {
	t.Helper()
	truth := m.truth.Now()
	got := [3]time.Duration{m.Now().Sub(truth), Earliest(m).Sub(truth), Latest(m, m.Now()).Sub(truth)}
	if want := [3]time.Duration{now, earliest, latest}; got != want {
		t.Fatalf("Now, Earliest and Latest are off by %v, want %v", got, want)
	}
}

// checkAll has each machine check its clock against the others'.
func checkAll(machines ...*machine) (verdicts []Verdict) {
	for _, m := range machines {
		var peers []Reading
		for _, other := range machines {
			if other != m {
				peers = append(peers, other.Read())
			}
		}
		verdicts = append(verdicts, m.Check(peers))
	}
	return verdicts
}

func TestALoneNodeFollowsAStepAtOnceAndBelievesItAfterADay(t *testing.T) {
	for _, step := range []time.Duration{time.Minute, 40 * day, -time.Minute, -40 * day} {
		m := newMachine(newTruth(), 0)
		m.error = step
		m.want(t, 0, 0, 0)
		m.run(Probation - time.Minute)
		m.want(t, step, min(step, 0), max(step, 0))
		m.run(time.Minute)
		m.want(t, step, step, step)
	}
}

func TestASmallStepIsBelievedAtOnce(t *testing.T) {
	m := newMachine(newTruth(), 0)
	m.error = MaxSkew
	m.run(0)
	m.want(t, MaxSkew, MaxSkew, MaxSkew)
}

func TestTimeThatANodeWasStoppedIsBelievedAfterADayOfRunning(t *testing.T) {
	m := newMachine(newTruth(), 0)
	m.restartAfter(10 * time.Second)
	m.want(t, 0, 0, 0)
	m.restartAfter(10 * day)
	m.want(t, 0, -10*day, 0)
	// A laptop that runs for eight hours a day gets there too.
	for range 3 {
		m.run(8 * time.Hour)
		m.restartAfter(16 * time.Hour)
	}
	m.want(t, 0, -3*16*time.Hour, 0)
}

func TestANodeThatDisagreesWithTheMajorityKeepsTheMajoritysTime(t *testing.T) {
	for _, step := range []time.Duration{MaxSkew + time.Second, 40 * day, -40 * day} {
		truth := newTruth()
		a, b, c := newMachine(truth, 0), newMachine(truth, 0), newMachine(truth, 0)
		checkAll(a, b, c)
		for _, restart := range []bool{false, true} {
			if c.error = step; restart {
				c.restartAfter(time.Hour)
			}
			for range 3 {
				verdicts := checkAll(a, b, c)
				if verdicts[0].Wrong != 0 || !verdicts[1].Agreed || verdicts[2].Agreed || verdicts[2].Wrong != step {
					t.Fatalf("with one clock off by %v the verdicts are %+v", step, verdicts)
				}
				c.want(t, 0, 0, 0)
				truth.Advance(Probation)
			}
			c.error = 0
			if verdict := checkAll(a, b, c)[2]; verdict != (Verdict{Agreed: true}) {
				t.Fatalf("once the clock is right the verdict is %+v", verdict)
			}
		}
	}
}

func TestWithoutAMajorityNobodyIsWrongAndNoStepIsBelieved(t *testing.T) {
	truth := newTruth()
	a, b := newMachine(truth, 0), newMachine(truth, 0)
	checkAll(a, b)
	b.error = 40 * day
	for _, pair := range [][2]*machine{{a, b}, {b, a}} {
		if verdict := pair[0].Check([]Reading{pair[1].Read(), {}}); verdict.Wrong != 0 || verdict.Agreed {
			t.Fatalf("the verdict is %+v", verdict)
		}
	}
	a.want(t, 0, 0, 0)
	b.want(t, 40*day, 0, 40*day)
}

func TestAStepOfEveryClockIsNotBelievedEvenByANodeThatJoinsAfterIt(t *testing.T) {
	truth := newTruth()
	cluster := []*machine{newMachine(truth, 0), newMachine(truth, 0), newMachine(truth, 0)}
	checkAll(cluster...)
	for _, m := range cluster {
		m.error = 40 * day
	}
	cluster = append(cluster, newJoiner(truth, 40*day))
	checkAll(cluster...)
	checkAll(cluster...)
	for _, m := range cluster {
		m.want(t, 40*day, 0, 40*day)
	}
}

func TestJoinersWithOneWrongClockConfirmNothingThoughTheyAreAMajority(t *testing.T) {
	truth := newTruth()
	cluster := []*machine{newJoiner(truth, 40*day), newJoiner(truth, 40*day), newMachine(truth, 0)}
	for range 3 {
		checkAll(cluster...)
	}
	for _, m := range cluster {
		m.want(t, 40*day, 0, 40*day)
	}
}

func TestAnAlarmRingsAtItsTimeOrWhenTheClockSteps(t *testing.T) {
	m := newMachine(newTruth(), time.Hour)
	rung := make(chan string, 3)
	m.Alarm(m.Now().Add(time.Second), func() { rung <- "soon" })
	m.Alarm(m.Now().Add(day), func() { rung <- "later" })
	m.Alarm(m.Now().Add(time.Millisecond), func() { rung <- "stopped" })()
	m.truth.Advance(time.Second)
	if got := <-rung; got != "soon" {
		t.Fatalf("the alarm %q rang first", got)
	}
	m.error = 0
	m.Check(nil)
	if got := <-rung; got != "later" {
		t.Fatalf("the alarm %q rang second", got)
	}
}

// However a lone node's clock is wrong, and across any restarts, no spell of under a
// day makes Earliest pass the true time.
func TestEarliestNeverPassesTheTrueTime(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := newMachine(newTruth(), 0)
		for range 10 {
			for wrongFor := time.Duration(0); wrongFor < 20*time.Hour; {
				m.error = time.Duration(random.Int64N(int64(100*day))) + 2*MaxSkew
				if random.IntN(3) == 0 {
					m.restartAfter(time.Duration(random.Int64N(int64(time.Hour))))
				}
				spell := time.Duration(1+random.IntN(180)) * time.Minute
				m.run(spell)
				if wrongFor += spell; Earliest(m).After(m.truth.Now()) {
					t.Fatalf("seed %d: Earliest is %v ahead", seed, Earliest(m).Sub(m.truth.Now()))
				}
			}
			m.error = 0
			m.run(time.Duration(random.IntN(10)) * time.Minute)
		}
		m.run(2 * Probation)
		m.want(t, 0, 0, 0)
	}
}
