package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/sched/wake"
)

const (
	// clockRecordInterval is short enough that a quick restart after a crash counts as no step.
	clockRecordInterval = clock.MaxSkew / 2
	// largestQuietStep is the most that the clock may step back without the leaders' work starting afresh.
	largestQuietStep = 2 * time.Second
)

// clockState is what the last check of this node's clock found.
type clockState struct {
	// due is signaled when another node's clock has changed.
	due wake.Signal
	// fault says how the clock disagrees with the majority's, or is empty.
	fault atomic.Pointer[string]

	mu          sync.Mutex
	barred      bool
	unconfirmed bool
	// askedAll is set once every other node has answered, or failed to, since the start.
	askedAll bool
}

func newClockState() *clockState {
	s := &clockState{due: wake.New()}
	s.fault.Store(new(""))
	return s
}

// ClockFault says how this node's clock disagrees with the majority's, or returns "".
func (c *Cluster) ClockFault() string { return *c.clock.fault.Load() }

// barUntilChecked keeps a node from leading if it has started with an unconfirmed clock.
func (c *Cluster) barUntilChecked() {
	c.clock.mu.Lock()
	defer c.clock.mu.Unlock()
	c.clock.barred = c.config.Clock.Unconfirmed() != 0
	c.host.SetMayLead(!c.clock.barred)
}

// checkClock compares this node's clock with the others', and acts on the result.
func (c *Cluster) checkClock() error {
	s := c.clock
	s.mu.Lock()
	defer s.mu.Unlock()
	verdict := c.config.Clock.Check(c.otherClocks())
	c.setClockFault(verdict.Wrong)
	if verdict.Wrong == 0 {
		c.logUnconfirmed()
	}
	undecided := !verdict.Agreed && !s.askedAll && c.config.Clock.Unconfirmed() != 0
	barred := verdict.Wrong != 0 || undecided
	steppedBack := verdict.Stepped < -largestQuietStep
	if barred && !s.barred || steppedBack {
		defer c.quiesceAll()()
	}
	s.barred = barred
	c.host.SetMayLead(!barred)
	if steppedBack {
		// The leaders have set aside what had expired by the later time, and may have scheduled retries by it.
		c.host.RestartLeaderships()
	}
	return nil
}

// otherClocks returns a reading, which may be unknown, for each other node that is staying.
func (c *Cluster) otherClocks() (readings []clock.Reading) {
	topology := c.topology.Load()
	for _, known := range c.peers.list() {
		if memberByID(topology, known.member.Id).GetState() != leaving {
			readings = append(readings, known.clock.After(time.Since(known.clockReadAt)))
		}
	}
	return readings
}

// takeClock takes in the clock of a report that was made a moment ago.
func (c *Cluster) takeClock(report *clusterpb.Report) {
	timeOf := func(ms int64) time.Time {
		if ms == 0 {
			return time.Time{}
		}
		return time.UnixMilli(ms)
	}
	reading := clock.Reading{System: timeOf(report.ClockMs), Confirmed: timeOf(report.ConfirmedClockMs)}
	c.peers.update(report.Self.GetId(), func(known *peer) {
		if reading.System.Sub(known.clock.After(time.Since(known.clockReadAt)).System).Abs() > largestQuietStep {
			c.clock.due.Send()
		}
		known.clock, known.clockReadAt = reading, time.Now()
	})
}

func (c *Cluster) reportClock(report *clusterpb.Report) {
	reading := c.config.Clock.Read()
	report.ClockMs, report.ClockFault = reading.System.UnixMilli(), c.ClockFault()
	if !reading.Confirmed.IsZero() {
		report.ConfirmedClockMs = reading.Confirmed.UnixMilli()
	}
}

func (c *Cluster) setClockFault(wrong time.Duration) {
	was := c.ClockFault()
	if wrong == 0 {
		if was != "" {
			c.clock.fault.Store(new(""))
			c.config.Plane.SetClockFault(nil)
			c.logger.Info("the clock agrees with the cluster's again")
		}
		return
	}
	fault := fmt.Errorf("this node's clock is %s most of the cluster's: set it right, as by running NTP", aheadOrBehind(wrong))
	c.clock.fault.Store(new(fault.Error()))
	c.config.Plane.SetClockFault(fault)
	if was == "" {
		c.logger.Error("taking no events and leading nothing", "reason", fault)
	}
}

func aheadOrBehind(offset time.Duration) string {
	if offset < 0 {
		return (-offset).Round(time.Second).String() + " behind"
	}
	return offset.Round(time.Second).String() + " ahead of"
}

func (c *Cluster) logUnconfirmed() {
	step := c.config.Clock.Unconfirmed()
	switch {
	case !c.clock.askedAll || (step != 0) == c.clock.unconfirmed:
		return
	case step > 0:
		c.logger.Info("the clock has jumped ahead, or the node was stopped; what expired meanwhile is hidden, and is removed only once the clock has stood for a day", "jump", step.Round(time.Second))
	case step < 0:
		c.logger.Warn("the clock has jumped back; new deadlines count from the earlier clock until this one has stood for a day", "jump", (-step).Round(time.Second))
	default:
		c.logger.Info("the clock is confirmed")
	}
	c.clock.unconfirmed = step != 0
}

// quiesceAll lets the attempts under way finish, so that ending the leaderships repeats none.
func (c *Cluster) quiesceAll() (resume func()) {
	ctx, cancel := context.WithTimeout(c.ctx, transferQuiesce)
	defer cancel()
	groups := c.running()
	resumes := make([]func(), len(groups))
	var quiescing sync.WaitGroup
	for i, group := range groups {
		quiescing.Go(func() { resumes[i] = c.quiesce(ctx, group.ID()) })
	}
	quiescing.Wait()
	return func() {
		for resume := range slices.Values(resumes) {
			resume()
		}
	}
}

// recordClock saves what the next start judges its clock by. An older record only
// makes that start more careful, so a failure is no reason to stop.
func (c *Cluster) recordClock() error {
	if err := c.config.Dir.SaveClock(c.config.Clock.Record()); err != nil {
		c.logger.Debug("cannot record the time", "error", err)
	}
	return nil
}
