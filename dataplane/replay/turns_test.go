package replay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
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

func TestDryRunDoesNotWaitLongForItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Service{dryRuns: newProjectTurns(1, 1)}
		end, err := s.beginDryRun(t.Context(), loudProject)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := s.beginDryRun(t.Context(), quietProject); !errors.Is(err, query.ErrUnavailable) {
			t.Errorf("with every turn taken: %v", err)
		}
		end()
		if _, err := s.beginDryRun(t.Context(), quietProject); err != nil {
			t.Errorf("with a turn free: %v", err)
		}
	})
}

func TestOnlyTheFirstSendingStepWaitsForWideEvents(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.handoffsPaused.Store(true)
		expect := func(wide, wantLater bool) {
			t.Helper()
			command := f.acceptance(f.NewID(0), f.channel, &record.Recipient{Queue: f.endpoint(1).Bytes(), Partition: 1})
			command.GetAccept().Wide = wide
			f.Apply(0, command)
			first, err := f.service.pendingArrived(t.Context(), 1, nil)()
			must(t, err)
			later, err := f.service.pendingArrived(t.Context(), 1, &record.Cursor{Match: []byte{1}})()
			must(t, err)
			if first || later != wantLater {
				t.Errorf("behind an event with wide %t, the first step may go: %t, and a later one: %t", wide, first, later)
			}
		}
		expect(true, true)
		expect(false, false)
	})
}
