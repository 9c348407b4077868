package heal

import (
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

const (
	resumeWithin = 2 * time.Second
	// tolerance is how much larger a figure may be and still count as the same at both sizes.
	tolerance = 1.25
)

// judge compares every phase that ended with its targets.
func (r *Report) judge() {
	r.Checks = nil
	add := func(subject string, checks summary.Checks) {
		for _, check := range checks {
			check.Name = subject + ": " + check.Name
			r.Checks = append(r.Checks, check)
		}
	}
	add(phaseUpgrade, r.Upgrade.checks())
	for _, s := range r.Stages {
		add(s.Size+", "+phaseWipe, s.Wipe.checks())
		add(s.Size+", "+phaseAway, s.Away.checks())
		add(s.Size+", "+phaseWipeKill, s.WipeKill.checks())
		add(s.Size+", "+phaseAwayKill, s.AwayKill.checks())
		add(s.Size+", "+phaseRestart, s.Restart.checks())
	}
	if len(r.Stages) == 2 {
		add(r.Stages[1].Size+" over "+r.Stages[0].Size, sizeChecks(r.Stages[0], r.Stages[1]))
	}
	for _, ending := range r.Endings {
		add("after "+ending.After, ending.checks())
	}
}

func (a *Away) checks() (c summary.Checks) {
	if a == nil {
		return nil
	}
	// With nothing missed, any bytes at all are too many.
	c.Add("bytes sent over bytes missed", (a.ReceivedBytes-a.LiveBytes)/max(1, a.MissedBytes), summary.AtMost(1.2))
	c.Add("time to catch up over time away", a.During.Seconds/a.AwaySeconds, summary.AtMost(1))
	return append(c, loadChecks(a.Before, a.During)...)
}

func (w *Wipe) checks() (c summary.Checks) {
	if w == nil {
		return nil
	}
	c.Add("speed over a plain copy's", w.Refill.bytesPerSecond()/w.PlainCopy.bytesPerSecond(), summary.AtLeast(0.5))
	return append(c, loadChecks(w.Before, w.During)...)
}

func loadChecks(before, during Window) (c summary.Checks) {
	c.Add("throughput over the baseline's", summary.Ratio(during.AcceptedPerSecond, before.AcceptedPerSecond), summary.AtLeast(0.8))
	c.Add("p99 over the baseline's", summary.Ratio(during.Latency.P99, before.Latency.P99), summary.AtMost(3))
	// Failures would raise the baseline's p99 so far that any figure passed.
	c.Add("failed requests in the baseline", float64(before.Failed), summary.AtMost(0))
	return c
}

func (i *Interruption) checks() (c summary.Checks) {
	if i == nil {
		return nil
	}
	var midway, slowest float64
	if i.Midway {
		midway = 1
	}
	for _, partition := range i.Partitions {
		if partition.MajorityHadData {
			slowest = max(slowest, partition.Seconds)
		}
	}
	c.Add("kills that fell midway", midway, summary.AtLeast(1))
	c.Add("seconds to accept, where a majority held the data", slowest, summary.AtMost(resumeWithin.Seconds()))
	c.Add("copies started over", i.CopiesOver, summary.AtMost(0))
	return c
}

func (r *Rolling) checks() (c summary.Checks) {
	if r != nil {
		c.Add("failed requests", float64(r.During.Failed), summary.AtMost(0))
	}
	return c
}

// sizeChecks compares the two sizes. Live traffic adds to both stores, so refills
// are compared by their time for each byte.
func sizeChecks(small, large *Stage) (c summary.Checks) {
	if small.Away != nil && large.Away != nil {
		c.Add("time to catch up", large.Away.During.Seconds/small.Away.During.Seconds, summary.AtMost(tolerance))
	}
	if s, l := small.Wipe, large.Wipe; s != nil && l != nil {
		c.Add("bytes refilled", summary.Ratio(float64(l.Refill.Bytes), float64(s.Refill.Bytes)), summary.Target{})
		c.Add("time to refill", l.Refill.Seconds/s.Refill.Seconds, summary.Target{})
		// A small refill that takes more than its share of the time makes this figure large.
		c.Add("speed of the refill", summary.Ratio(l.Refill.bytesPerSecond(), s.Refill.bytesPerSecond()), summary.AtMost(tolerance))
		c.Add("peak memory of the refilled node", summary.Ratio(float64(l.NodeRSSBytes), float64(s.NodeRSSBytes)), summary.AtMost(tolerance))
		c.Add("peak memory of its peers", summary.Ratio(float64(l.PeerRSSBytes), float64(s.PeerRSSBytes)), summary.AtMost(tolerance))
	}
	return c
}

func (e Ending) checks() (c summary.Checks) {
	c.Add("events lost or altered", float64(e.Lost+e.Altered), summary.AtMost(0))
	c.Add("groups with unequal replicas", float64(e.UnequalGroups), summary.AtMost(0))
	violations := 0
	for _, invariant := range e.Side.Invariants {
		violations += invariant.Violations
	}
	c.Add("violations in batches and on spread channels", float64(violations), summary.AtMost(0))
	return c
}
