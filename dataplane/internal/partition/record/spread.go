package record

// HealthStreak returns the streak that decides the health of an endpoint, given the queue in its own partition.
func (q *Queue) HealthStreak() *Streak {
	if q.Joint != nil {
		return q.Joint.Streak
	}
	return q.Streak
}

// JoinQueues adds up the parts that partitions have of one endpoint's queue, any of which may be nil. The
// result has the counts, the last success and the streak.
//
// A success in one partition ends the streaks that were over by then in all. One that went on afterwards
// does not say how many of its failures came later, so all count, but its span starts at the success. An
// endpoint that some partition can still reach is thus never down for long.
func JoinQueues(parts []*Queue) *Queue {
	sum := new(Queue)
	for _, part := range parts {
		sum.Pending += part.GetPending()
		sum.Dead += part.GetDead()
		sum.Unresolved += part.GetUnresolved()
		sum.LastSuccessMs = max(sum.LastSuccessMs, part.GetLastSuccessMs())
	}
	for _, part := range parts {
		streak := part.GetStreak()
		if streak == nil || streak.LastMs < sum.LastSuccessMs {
			continue
		}
		if sum.Streak == nil {
			sum.Streak = &Streak{FirstMs: streak.FirstMs}
		}
		joint := sum.Streak
		joint.Failures += streak.Failures
		joint.FirstMs = max(min(joint.FirstMs, streak.FirstMs), sum.LastSuccessMs)
		joint.Reportable = joint.Reportable || streak.Reportable
		if streak.LastMs >= joint.LastMs {
			joint.LastMs, joint.LastError = streak.LastMs, streak.LastError
		}
	}
	return sum
}
