package record

// HealthStreak returns the streak that decides the health of an endpoint, given the queue in its own partition.
func (q *Queue) HealthStreak() *Streak {
	if q.Joint != nil {
		return q.Joint.Streak
	}
	return q.Streak
}

// Since returns what is left of a streak, which may be nil, after a success in another partition. A streak that
// went on past the success does not say how many of its failures came later, so only its last one counts.
func (s *Streak) Since(successMS int64) *Streak {
	switch {
	case s == nil || s.LastMs < successMS:
		return nil
	case s.FirstMs < successMS:
		return &Streak{Failures: 1, FirstMs: s.LastMs, LastMs: s.LastMs, Reportable: s.Reportable, LastError: s.LastError}
	}
	return s
}

// JoinQueues adds up the parts that partitions have of one endpoint's queue, any of which may be nil. The
// result has the counts, the last success and the streak.
// A success in one partition ends the failures before it in all.
func JoinQueues(parts []*Queue) *Queue {
	sum := new(Queue)
	for _, part := range parts {
		sum.Pending += part.GetPending()
		sum.Dead += part.GetDead()
		sum.Unresolved += part.GetUnresolved()
		sum.LastSuccessMs = max(sum.LastSuccessMs, part.GetLastSuccessMs())
	}
	for _, part := range parts {
		streak := part.GetStreak().Since(sum.LastSuccessMs)
		if streak == nil {
			continue
		}
		if sum.Streak == nil {
			sum.Streak = &Streak{FirstMs: streak.FirstMs}
		}
		joint := sum.Streak
		joint.Failures += streak.Failures
		joint.FirstMs = min(joint.FirstMs, streak.FirstMs)
		joint.Reportable = joint.Reportable || streak.Reportable
		if streak.LastMs >= joint.LastMs {
			joint.LastMs, joint.LastError = streak.LastMs, streak.LastError
		}
	}
	return sum
}
