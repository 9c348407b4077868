package replay

import (
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/routing"
)

func TestOneQueryToEachPartitionFindsAllHandoffs(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		before := f.Queries.Load()
		met, err := f.service.incomingArrived(t.Context(), f.Client.All()...)()
		if must(t, err); !met || f.Queries.Load()-before != partitions {
			t.Errorf("met: %t, after %d queries", met, f.Queries.Load()-before)
		}
	})
}

func TestOnlyEarlierHandoffsToItsPartitionKeepAWaitGoing(t *testing.T) {
	for _, version := range []routing.ClusterVersion{routing.FirstVersion, routing.VersionSpread} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.Table.SetClusterVersion(version)
			expect := func(condition func() (bool, error), want bool) {
				t.Helper()
				if met, err := condition(); met != want || err != nil {
					t.Errorf("at version %d: got %t, %v", version, met, err)
				}
			}
			endpoint, arrived := f.endpoint(1), f.service.incomingArrived(t.Context(), 1)
			f.handoffsPaused.Store(true)
			f.publish(endpoint)
			expect(arrived, false)
			expect(f.service.incomingArrived(t.Context(), 2), true)
			f.Forward(0, 1)
			f.publish(endpoint)
			expect(arrived, true)
		})
	}
}
