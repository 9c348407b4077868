package node

import (
	"slices"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

func TestClusterShowsAnotherNodesShortageWithItsLoudestOwner(t *testing.T) {
	r := newRig(t)
	a, b, _ := r.three()
	loud := sched.Owner{Project: b.table.FindProject("default").ID}
	b.plane.AddShare("example", func() sched.Status { return sched.Status{Waiting: 7, Refused: 1, Loudest: loud} })
	r.until(func() error {
		response, err := a.clusterAPI().GetCluster(t.Context(), new(hookwheelv1.GetClusterRequest))
		if err != nil {
			return err
		}
		var shortages []*hookwheelv1.Shortage
		for _, node := range response.Cluster.Nodes {
			if node.Name == b.config.NodeName {
				shortages = node.Shortages
			}
		}
		return unless(slices.ContainsFunc(shortages, func(s *hookwheelv1.Shortage) bool {
			return s.Share == "example" && s.Waiting == 7 && s.Project != "" && s.Owner == "project default"
		}), "the shortages are %v", shortages)
	})
}
