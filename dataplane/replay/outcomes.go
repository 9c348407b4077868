package replay

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// AddOutcomes fills in where the deliveries of some replays stand now. Each partition keeps those
// counts as deliveries end, so this reads one record for each replay and partition.
func (s *Service) AddOutcomes(ctx context.Context, replays ...*hookwheelv1.Replay) (err error) {
	var begun []*hookwheelv1.Replay
	asked := new(record.ProgressQuery)
	for _, replay := range replays {
		if id, ok := ids.Replay.Parse(replay.Id); ok && replay.Created+replay.Skipped > 0 {
			begun, asked.Operations = append(begun, replay), append(asked.Operations, id[:])
		}
	}
	var answers []*record.OutcomesList
	if len(begun) > 0 && s.Table.ClusterVersion() >= routing.VersionOutcomes {
		answers, err = client.AskAll[record.OutcomesList](ctx, s.Partitions, s.Partitions.All(), &record.Query{Kind: &record.Query_Outcomes{Outcomes: asked}})
		if err != nil {
			return err
		}
	}
	for i, replay := range begun {
		var sum record.Outcomes
		for _, answer := range answers {
			sum.Add(answer.Items[i])
		}
		replay.Outcomes = &hookwheelv1.ReplayOutcomes{
			Delivered: sum.Succeeded, Waiting: sum.Pending, Skipped: sum.Skipped, Dead: sum.Dead, Canceled: sum.Canceled,
			// A running replay may have made more deliveries since its own counts were read.
			Unknown: max(replay.Created+replay.Skipped-sum.Total(), 0),
		}
	}
	return nil
}
