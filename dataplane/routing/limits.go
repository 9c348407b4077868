package routing

import hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"

// Limits bound what a project may submit. Zero is no limit.
type Limits struct {
	MonthlyTrafficBytes int64
	IngestPerSecond     float64
}

func (c *checker) limits(message *hookwheelv1.Project) (limits Limits) {
	if traffic := message.GetMonthlyTrafficLimitBytes(); traffic >= 0 {
		limits.MonthlyTrafficBytes = traffic
	} else {
		c.refuse("monthly_traffic_limit_bytes", "must be above 0, or 0 for no limit, not %d", traffic)
	}
	if rate := message.GetIngestLimitPerSecond(); rate == 0 || rate >= minRate && rate <= maxRate {
		limits.IngestPerSecond = rate
	} else {
		c.refuse("ingest_limit_per_second", "must be from %.5f to %d, or 0 for no limit, not %v", minRate, maxRate, rate)
	}
	return limits
}

// LimitedProjects returns the projects that have a limit, in no fixed order.
func (t *Table) LimitedProjects() (limited []*Project) {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	for _, project := range t.contents.projects {
		if project.Limits != (Limits{}) {
			limited = append(limited, project)
		}
	}
	return limited
}
