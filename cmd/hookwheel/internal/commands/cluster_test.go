package commands

import (
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestVerifyingNeedsAnEqualHashFromEveryReplica(t *testing.T) {
	for _, c := range []struct {
		hashes   []string
		verified bool
	}{
		{[]string{"a"}, true},
		{[]string{"a", "a", "a"}, true},
		{[]string{"a", "a", "b"}, false},
		{[]string{"a", "", "a"}, false},
		{[]string{"", ""}, false},
		{nil, false},
	} {
		group := new(hookwheelv1.ReplicaGroup)
		for _, hash := range c.hashes {
			group.Replicas = append(group.Replicas, &hookwheelv1.Replica{Hash: hash})
		}
		if err := compareHashes(group); (err == nil) != c.verified {
			t.Errorf("%q: got %v, want verified = %t", c.hashes, err, c.verified)
		}
	}
}

func TestShortageNamesItsLoudestOwner(t *testing.T) {
	node := &hookwheelv1.Node{Name: "a"}
	for want, shortage := range map[string]*hookwheelv1.Shortage{
		"Node a was short of connections within the last minute.":                                          {Share: "connections"},
		"Node a was short of slots within the last minute, with 3 waiting. The most went to project shop.": {Share: "slots", Waiting: 3, Owner: "project shop"},
	} {
		if got := describeShortage(node, shortage); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
