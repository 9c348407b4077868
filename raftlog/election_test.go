package raftlog

import "testing"

func TestShouldCampaign(t *testing.T) {
	missing := func(node NodeID, lastTerm, lastIndex uint64) standing {
		return standing{node: node, missesLeader: true, lastTerm: lastTerm, lastIndex: lastIndex}
	}
	own, three := missing("b", 2, 10), []NodeID{"a", "b", "c"}
	for name, test := range map[string]struct {
		own    standing
		others []standing
		voters []NodeID
		want   bool
	}{
		"a lone voter":                     {own, nil, []NodeID{"b"}, true},
		"cut off from the others":          {own, nil, three, false},
		"the other still hears the leader": {own, []standing{{node: "c"}}, three, false},
		"this one still hears the leader":  {standing{node: "b"}, []standing{missing("a", 0, 0), missing("c", 0, 0)}, three, false},
		"the longer log":                   {own, []standing{missing("a", 2, 9)}, three, true},
		"the shorter log":                  {own, []standing{missing("c", 2, 11)}, three, false},
		"the later term":                   {own, []standing{missing("a", 1, 99)}, three, true},
		"a tie, with the lower id":         {own, []standing{missing("c", 2, 10)}, three, true},
		"a tie, with the higher id":        {own, []standing{missing("a", 2, 10)}, three, false},
		"another stands already":           {own, []standing{{node: "a", stands: true}, missing("c", 1, 1)}, three, false},
		"only a non-voter agrees":          {own, []standing{missing("d", 1, 1)}, three, false},
		"not a voter":                      {missing("d", 9, 9), []standing{missing("a", 1, 1), missing("c", 1, 1)}, three, false},
	} {
		if got := shouldCampaign(test.own, test.others, test.voters); got != test.want {
			t.Errorf("%s: shouldCampaign = %v", name, got)
		}
	}
}
