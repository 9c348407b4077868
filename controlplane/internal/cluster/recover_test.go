package cluster

import (
	"strings"
	"testing"
	"unicode"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/raftlog"
)

// records is what one survivor knows of a partition. Each letter is a node; among
// members, a capital is a voter. With no members, it has no copy.
type records struct {
	placed, members string
	want            Fate
}

func (k records) decide(self, survivors string) GroupRecovery {
	topology := &clusterpb.Topology{Placements: []*clusterpb.Placement{{Nodes: strings.Split(k.placed, "")}}}
	r := &Recovery{topology: topology, survivors: strings.Split(survivors, "")}
	group := GroupRecovery{id: groupOf(0), Copy: raftlog.Replica{LastIndex: uint64(len(k.members))}}
	for _, letter := range k.members {
		group.Copy.Members = append(group.Copy.Members, raftlog.Member{ID: raftlog.NodeID(unicode.ToLower(letter)), Voter: unicode.IsUpper(letter)})
	}
	r.decide(&group, &clusterpb.Identity{NodeId: self})
	return group
}

func TestSurvivorsShareTermsOnlyIfTheirPlansFit(t *testing.T) {
	for name, c := range map[string]struct {
		survivors []records // a, b and c
		agree     bool
		founder   string
	}{
		"a majority":               {[]records{{"abx", "ABX", Intact}, {"abx", "ABX", Intact}, {"abx", "", Elsewhere}}, true, ""},
		"one copy":                 {[]records{{"bxy", "", Elsewhere}, {"bxy", "BXY", Kept}}, true, ""},
		"a voter and a follower":   {[]records{{"bxya", "BXYa", Erased}, {"bxya", "BXYa", Kept}}, true, ""},
		"a voter and an empty one": {[]records{{"bxa", "", Elsewhere}, {"bxa", "BX", Kept}}, true, ""},
		"a copy left by a move":    {[]records{{"bxy", "AXY", Erased}, {"bxy", "BXY", Kept}}, true, ""},
		"no copy":                  {[]records{{"xyz", "", Emptied}, {"xyz", "", Emptied}}, true, "a"},
		"only an empty one":        {[]records{{"xyb", "", Elsewhere}, {"xyb", "", Emptied}}, true, "b"},
		"a stale placement":        {[]records{{"axy", "AXY", Kept}, {"bcx", "BCX", Intact}, {"bcx", "BCX", Intact}}, false, ""},
		"stale members":            {[]records{{"axyb", "AXYb", Kept}, {"axyb", "ABX", Intact}}, false, ""},
	} {
		survivors, decisions, founders := "abc"[:len(c.survivors)], map[string]bool{}, ""
		for i, known := range c.survivors {
			self := survivors[i : i+1]
			group := known.decide(self, survivors)
			if group.Fate != known.want {
				t.Errorf("%s: the fate on %s is %d, want %d", name, self, group.Fate, known.want)
			}
			if decisions[group.decision] = true; group.found {
				founders += self
			}
		}
		if (len(decisions) == 1) != c.agree || founders != c.founder {
			t.Errorf("%s: decisions %v and founders %q, want agreement %t and %q", name, decisions, founders, c.agree, c.founder)
		}
	}
}
