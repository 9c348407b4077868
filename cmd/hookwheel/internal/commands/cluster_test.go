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
