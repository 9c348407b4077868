package raftlog

import "testing"

func TestShouldCampaign(t *testing.T) {
	missing := func(node NodeID, lastTerm, lastIndex uint64) surveyAnswer {
		return surveyAnswer{node: node, missesLeader: true, lastTerm: lastTerm, lastIndex: lastIndex}
	}
	own, three := missing("b", 2, 10), []NodeID{"a", "b", "c"}
	for name, test := range map[string]struct {
		own    surveyAnswer
		others []surveyAnswer
		voters []NodeID
		want   bool
	}{
		"a lone voter":                     {own, nil, []NodeID{"b"}, true},
		"cut off from the others":          {own, nil, three, false},
		"the other still hears the leader": {own, []surveyAnswer{{node: "c"}}, three, false},
		"this one still hears the leader":  {surveyAnswer{node: "b"}, []surveyAnswer{missing("a", 0, 0), missing("c", 0, 0)}, three, false},
		"the longer log":                   {own, []surveyAnswer{missing("a", 2, 9)}, three, true},
		"the shorter log":                  {own, []surveyAnswer{missing("c", 2, 11)}, three, false},
		"the later term":                   {own, []surveyAnswer{missing("a", 1, 99)}, three, true},
		"a tie, with the lower id":         {own, []surveyAnswer{missing("c", 2, 10)}, three, true},
		"a tie, with the higher id":        {own, []surveyAnswer{missing("a", 2, 10)}, three, false},
		"another stands already":           {own, []surveyAnswer{{node: "a", campaigning: true}, missing("c", 1, 1)}, three, false},
		"only a non-voter agrees":          {own, []surveyAnswer{missing("d", 1, 1)}, three, false},
		"not a voter":                      {missing("d", 9, 9), []surveyAnswer{missing("a", 1, 1), missing("c", 1, 1)}, three, false},
	} {
		if got := shouldCampaign(test.own, test.others, test.voters); got != test.want {
			t.Errorf("%s: shouldCampaign = %v", name, got)
		}
	}
}
