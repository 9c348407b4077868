package replay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// State is where an operation stands in all partitions together.
type State struct {
	// Ending is nil until it is over.
	Ending *record.Ending
	Counts *record.Counts
	// Begun says that some partition has taken a step, and Selecting that some has more to select.
	Begun, Selecting bool

	final, stopped, maySkip bool
}

// Show fills in a replay's counts, and its status if the partitions know it.
func (s State) Show(replay *hookwheelv1.Replay) {
	showCounts(replay, s.Counts)
	switch {
	case s.Ending.GetStopped():
		replay.Status = hookwheelv1.ReplayStatus_REPLAY_STATUS_CANCELED
	case s.Ending != nil:
		replay.Status = hookwheelv1.ReplayStatus_REPLAY_STATUS_COMPLETED
	case s.Begun:
		replay.Status = hookwheelv1.ReplayStatus_REPLAY_STATUS_RUNNING
	}
	if s.Ending != nil {
		replay.FinishTime = timestamppb.New(time.UnixMilli(s.Ending.TimeMs))
	}
	replay.Selecting = s.Selecting && replay.Status == hookwheelv1.ReplayStatus_REPLAY_STATUS_RUNNING
}

func showCounts(replay *hookwheelv1.Replay, counts *record.Counts) {
	replay.Selected, replay.Created, replay.Duplicates = int64(counts.GetSelected()), int64(counts.GetCreated()), int64(counts.GetDuplicates())
	replay.Expired, replay.Undeliverable = int64(counts.GetExpired()), int64(counts.GetUndeliverable())
	replay.Pending, replay.Skipped = int64(counts.GetPending()), int64(counts.GetSkipped())
}

// States returns the states of some of a project's operations. If all are over, it asks only the
// partition that has their endings.
func (s *Service) States(ctx context.Context, project ids.ID, operations []ids.ID) ([]State, error) {
	states, err := s.Endings(ctx, project, operations)
	if err != nil || !slices.ContainsFunc(states, func(state State) bool { return state.Ending == nil }) {
		return states, err
	}
	return s.gather(ctx, operations)
}

// Endings is like States, but returns an empty state for an operation that is not over.
func (s *Service) Endings(ctx context.Context, project ids.ID, operations []ids.ID) ([]State, error) {
	states := make([]State, len(operations))
	number, found := s.endingPartition(project)
	if !found || len(operations) == 0 {
		return states, nil
	}
	answers, err := s.progresses(ctx, []uint16{number}, operations...)
	if err != nil {
		return nil, err
	}
	for i, progress := range answers[0].Items {
		states[i] = State{Ending: progress.Ending, Counts: progress.Ending.GetCounts()}
	}
	return states, nil
}

// gather adds up the progress of all partitions.
func (s *Service) gather(ctx context.Context, operations []ids.ID) ([]State, error) {
	answers, err := s.progresses(ctx, s.Partitions.All(), operations...)
	if err != nil {
		return nil, err
	}
	states := make([]State, len(operations))
	for i := range states {
		state := State{Counts: new(record.Counts), final: true}
		var skipped uint64
		for _, answer := range answers {
			progress := answer.Items[i]
			phase := progress.Cursor.GetPhase()
			state.Counts.Add(progress.Counts)
			state.Counts.Pending += progress.Cursor.GetPending() + progress.Counts.GetPending()
			skipped += progress.Cursor.GetSkipped()
			state.maySkip = state.maySkip || progress.Cursor.GetMaySkip()
			state.Ending = cmp.Or(state.Ending, progress.Ending)
			state.Begun = state.Begun || progress.Steps > 0
			state.Selecting = state.Selecting || phase == selecting
			state.final = state.final && progress.Cursor.IsFinal()
			state.stopped = state.stopped || phase == record.Phase_PHASE_STOPPED
		}
		state.Counts.RaiseSkipped(skipped)
		if state.Ending != nil {
			state = State{Ending: state.Ending, Counts: state.Ending.Counts}
		}
		states[i] = state
	}
	return states, nil
}

// endingPartition returns the partition that stores how a project's operations ended.
func (s *Service) endingPartition(projectID ids.ID) (number uint16, found bool) {
	if project := s.Table.Project(projectID); project != nil {
		if system := s.Table.Channel(project.SystemChannel); system != nil {
			return system.Partition, true
		}
	}
	return 0, false
}
