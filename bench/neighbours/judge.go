package neighbours

import (
	"errors"
	"fmt"
	"math"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

const (
	mostSlowdown = 5
	// alwaysAllowedMS is a p99 that passes, however fast the sender is alone.
	alwaysAllowedMS = 100
	mostMebibytes   = 1024
)

func (r *Row) allowedP99() float64 {
	return max(math.Round(mostSlowdown*r.Alone.Events.Latency.P99*100)/100, alwaysAllowedMS)
}

func (r *Row) judge() {
	none, events := summary.AtMost(0), r.Beside.Events
	// A fault while alone would raise the allowed p99.
	r.Checks.Add("faults while alone", float64(r.Alone.Events.faults()+r.Alone.Health.Failed), none)
	r.Checks.Add("refused", float64(events.Refused), none)
	r.Checks.Add("failed", float64(events.Failed), none)
	r.Checks.Add("skipped", float64(events.Skipped), none)
	r.Checks.Add("lost", float64(events.Lost), none)
	r.Checks.Add("altered", float64(events.Altered), none)
	r.Checks.Add("p99, ms", events.Latency.P99, summary.AtMost(r.allowedP99()))
	r.Checks.Add("failed health checks", float64(r.Beside.Health.Failed), none)
	r.Checks.Add("peak RSS, MiB", float64(r.PeakRSSBytes)/summary.Mebibyte, summary.AtMost(mostMebibytes))
	for i := range r.Neighbours {
		n := &r.Neighbours[i]
		n.Checks = n.evidence(n.Size, n.Noise)
	}
}

// missed says why the row does not pass, or is nil.
func (r *Row) missed() error {
	if r.Error != "" {
		return errors.New(r.Error)
	}
	problems := []error{r.Checks.Missed()}
	for _, n := range r.Neighbours {
		if err := n.Checks.Missed(); err != nil {
			problems = append(problems, fmt.Errorf("neighbour %s: %w", n.Name, err))
		}
	}
	return errors.Join(problems...)
}

func (r *Report) missed() error {
	var problems []error
	for _, row := range r.Rows {
		if err := row.missed(); err != nil {
			problems = append(problems, fmt.Errorf("%s: %s", row.label(), oneLine(err)))
		}
	}
	if r.Lone != nil && r.Lone.Error != "" {
		problems = append(problems, errors.New(r.Lone.Error))
	} else if r.Lone != nil {
		problems = append(problems, r.Lone.Checks.Missed())
	}
	return errors.Join(problems...)
}
