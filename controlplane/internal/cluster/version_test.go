package cluster

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/routing"
)

func TestOnlyAnUpgradedClusterHasOver64Partitions(t *testing.T) {
	if err := checkPartitions(65, routing.FirstVersion); err == nil || !strings.Contains(err.Error(), "upgrade every node") {
		t.Errorf("65 partitions at the first version: %v", err)
	}
	for version, count := range map[routing.ClusterVersion]int{routing.FirstVersion: 64, routing.VersionSpread: MaxPartitions} {
		if err := checkPartitions(count, version); err != nil {
			t.Error(err)
		}
	}
}
