package partition_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/retention"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// The test is outside the package so that it can use the real sweeper, which imports it.
func TestSweepsAgreeWithAModelAndWithTheirReplicas(t *testing.T) {
	newSweeper := func(leader partition.RacedLeader, now clock.Clock) func(context.Context) error {
		sweeper := retention.New(retention.Config{
			Partition: leader, Table: routing.NewTable(), Clock: now, Logger: slog.New(slog.DiscardHandler),
			Attempting: func(ids.ID) bool { return false },
		})
		return func(ctx context.Context) error {
			_, err := sweeper.Sweep(ctx)
			return err
		}
	}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { partition.RunSweepModel(t, seed, newSweeper) })
	}
}
