package replay

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

// This file divides what operations use among projects.

const (
	// plannersAtOnce bounds the steps that one partition plans at a time, and so the payloads that it has in memory.
	plannersAtOnce = 8
	// logBytes is how much of all operations' work a partition puts ahead of new events. A step counts as all of it.
	logBytes = 1 << 20
	// These bound the dry runs on a node, each of which remembers its matches.
	dryRunsAtOnce, dryRunsOfAProject = 8, 2
	// longestDryRunWait is how long a dry run waits for its turn.
	longestDryRunWait = 10 * time.Second
	// slowPollsAtOnce is how many long waits on a node check their condition within each longestPoll.
	slowPollsAtOnce = 128
)

// projectTurns is a fair semaphore of which one project may take only a few.
type projectTurns struct {
	all        *fair.Semaphore
	perProject int
	projects   sync.Map // For each project, a channel with one value for each of its turns.
}

func newProjectTurns(all, perProject int) *projectTurns {
	return &projectTurns{all: fair.NewSemaphore(all), perProject: perProject}
}

// begin waits for a project's turn until ctx ends.
func (t *projectTurns) begin(ctx context.Context, project ids.ID) (end func(), err error) {
	stored, _ := t.projects.LoadOrStore(project, make(chan struct{}, t.perProject))
	own := stored.(chan struct{})
	select {
	case own <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	permit, err := t.all.Acquire(ctx, sched.Owner{Project: project}, 1)
	if err != nil {
		<-own
		return nil, err
	}
	return func() {
		permit.Release()
		<-own
	}, nil
}

// beginDryRun waits for a dry run's turn, and fails with query.ErrUnavailable if that takes long.
func (s *Service) beginDryRun(ctx context.Context, project ids.ID) (end func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, longestDryRunWait)
	defer cancel()
	if end, err = s.dryRuns.begin(waiting, project); err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("%w: this node has too many dry runs under way; try again shortly", query.ErrUnavailable)
	}
	return end, err
}

// commitInTurn commits a command that counts as size of logBytes. The next log entry takes all the events
// that are waiting, so an event is delayed by about one step at most, and operations need not pause.
func (w *worker) commitInTurn(ctx context.Context, project ids.ID, size int, command *record.Command) error {
	permit, err := w.log.Acquire(ctx, sched.Owner{Project: project}, size)
	if err != nil {
		return err
	}
	defer permit.Release()
	return w.replica.Commit(ctx, command)
}
