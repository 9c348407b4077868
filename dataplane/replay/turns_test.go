package replay

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/sched/fair"
)

var loudProject, quietProject = ids.ID{1}, ids.ID{2}

func TestProjectWhoseStepsAreStuckTakesOneTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newProjectTurns(2, 1)
		var begun atomic.Int32
		for range 100 {
			go func() {
				if _, err := turns.begin(t.Context(), loudProject); err == nil {
					begun.Add(1)
				}
			}()
		}
		synctest.Wait()
		if _, err := turns.begin(t.Context(), quietProject); err != nil || begun.Load() != 1 {
			t.Errorf("the loud project has %d turns, and the quiet one got error %v", begun.Load(), err)
		}
	})
}

// slowLog commits one command for each value that is taken from it.
type slowLog struct {
	Replica
	commits chan *record.Command
}

func (l slowLog) Commit(_ context.Context, command *record.Command) error {
	l.commits <- command
	return nil
}

func TestStepsCommitInTurnAmongProjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, quiet := slowLog{commits: make(chan *record.Command)}, new(record.Command)
		w := &worker{replica: log, log: fair.NewSemaphore(logBytes)}
		for range 10 {
			go func() { _ = w.commitInTurn(t.Context(), loudProject, logBytes, nil) }()
		}
		synctest.Wait()
		go func() { _ = w.commitInTurn(t.Context(), quietProject, logBytes, quiet) }()
		synctest.Wait()
		var order []*record.Command
		for range 11 {
			order = append(order, <-log.commits)
		}
		if place := slices.Index(order, quiet); place > 2 {
			t.Errorf("the quiet project's step came after %d others", place)
		}
	})
}

func TestManyLongWaitsShareOneRateOfChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waits, rounds = 1000, 40
		s := &Service{slowPolls: fair.NewSemaphore(slowPollsAtOnce)}
		ctx, cancel := context.WithTimeout(t.Context(), rounds*longestPoll)
		defer cancel()
		var loud, quiet atomic.Int32
		var all sync.WaitGroup
		wait := func(project ids.ID, checks *atomic.Int32) {
			since := time.Now().Add(2 * longestPoll)
			_ = s.poll(ctx, project, func() (bool, error) {
				if time.Now().After(since) {
					checks.Add(1)
				}
				return false, nil
			})
		}
		for range waits {
			all.Go(func() { wait(loudProject, &loud) })
		}
		all.Go(func() { wait(quietProject, &quiet) })
		all.Wait()
		if loud.Load() > rounds*slowPollsAtOnce || quiet.Load() < rounds-4 {
			t.Errorf("in %d rounds the loud project checked %d times, and the quiet one %d", rounds, loud.Load(), quiet.Load())
		}
	})
}
