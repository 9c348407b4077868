package raftlog

import (
	"cmp"
	"slices"
)

// SetMayLead says whether this node may lead. One that may not still votes and
// replicates. It may also win an election, since its log may be the only one that
// can, but it then runs no machine's Lead, takes no proposal, and hands over at once.
func (h *Host) SetMayLead(may bool) {
	if h.barred.Swap(!may) == may {
		h.RestartLeaderships()
	}
}

// RestartLeaderships ends each of this node's leaderships as if it had been lost, and
// begins it again without an election. It does not wait.
func (h *Host) RestartLeaderships() {
	for _, g := range h.groups() {
		nudge(g.consensus.Load().reconsider)
	}
}

// resign hands the leadership to a voter that may lead, as soon as there is one.
func (l *leadership) resign() {
	others := func() []NodeID {
		return slices.DeleteFunc(l.voters(), func(node NodeID) bool { return node == l.group.host.id })
	}
	for pause := minSurveyInterval; l.leadsIn(l.term); pause = min(2*pause, surveyInterval) {
		_, answers := l.group.route.survey(others(), l.term)
		answers = slices.DeleteFunc(answers, func(s standing) bool { return s.barred || s.lastIndex == 0 })
		if len(answers) > 0 {
			best := slices.MaxFunc(answers, func(a, b standing) int { return cmp.Compare(a.lastIndex, b.lastIndex) })
			_ = l.transfer(l.ctx, best.node) // If it fails, the loop tries again.
		}
		if !sleep(l.ctx, pause) {
			return
		}
	}
}
