// Package replay carries out replays and bulk cancels.
//
// An operation reaches every node through the routing table. Each partition's
// leader then works through its own share in bounded steps, and a step commits
// with the cursor that follows it. A replay first stores what it selects, which
// fixes the total and sorts it by event, and then makes deliveries in that
// order.
//
// A replay's delivery is made by the leader of its target's partition. That
// leader alone can tell that the event is not already on its way to the target,
// and it merges the matches of all partitions for a to_endpoint.
//
// The partition of the project's system channel waits for all the others, and
// commits the result together with the notification.
package replay

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/history"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Service is a node's part in operations: it works on those of the partitions
// that the node leads, and asks about any.
type Service struct {
	intake  *accept.Intake
	table   *routing.Table
	history *history.Client
	logger  *slog.Logger

	mu      sync.Mutex
	changed chan struct{} // Closed and replaced when the table changes.
}

// New returns a service that watches the intake's table.
func New(in *accept.Intake, client *history.Client, logger *slog.Logger) *Service {
	s := &Service{intake: in, table: in.Table, history: client, logger: logger, changed: make(chan struct{})}
	s.table.Watch(func(routing.Change) {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(s.changed)
		s.changed = make(chan struct{})
	})
	return s
}

func (s *Service) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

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

// States asks about some of a project's operations. Those that are over need
// only the partition that holds their ending.
func (s *Service) States(ctx context.Context, project ids.ID, operations []ids.ID) ([]State, error) {
	states, err := s.Endings(ctx, project, operations)
	if err != nil || !slices.ContainsFunc(states, func(state State) bool { return state.Ending == nil }) {
		return states, err
	}
	return s.gather(ctx, operations)
}

// Endings is States, but leaves empty those that are not over.
func (s *Service) Endings(ctx context.Context, project ids.ID, operations []ids.ID) ([]State, error) {
	states := make([]State, len(operations))
	home, found := s.home(project)
	if !found || len(operations) == 0 {
		return states, nil
	}
	answers, err := s.history.Progress(ctx, operations, home)
	if err != nil {
		return nil, err
	}
	for i, progress := range answers[0].Items {
		states[i] = State{Ending: progress.Ending, Counts: progress.Ending.GetCounts()}
	}
	return states, nil
}

func (s *Service) gather(ctx context.Context, operations []ids.ID) ([]State, error) {
	answers, err := s.history.Progress(ctx, operations)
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
			state.Counts.Pending += progress.Cursor.GetPending()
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

// home returns the partition that ends a project's operations.
func (s *Service) home(projectID ids.ID) (number uint16, found bool) {
	if project := s.table.Project(projectID); project != nil {
		if system := s.table.Channel(project.SystemChannel); system != nil {
			return system.Partition, true
		}
	}
	return 0, false
}
