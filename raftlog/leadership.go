package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/batch"
)

const (
	transferPoll = 5 * time.Millisecond
	// transferLimit is longer than Raft lets a transfer of leadership take.
	transferLimit = 3 * raftTimeout
	// stuckAfter is how long a commit may take before its leader counts as stuck.
	stuckAfter = 2 * time.Second
)

// leadership is one term in which this node leads and has applied all that
// earlier leaders committed. It has one entry in flight at a time, which bounds
// memory and any follower's uncommitted tail.
type leadership struct {
	*consensus
	term  uint64
	ctx   context.Context
	end   context.CancelFunc
	queue *batch.Queue
	began time.Time
}

// followLeadership starts and ends leaderships, one after the other.
func (c *consensus) followLeadership() {
	var current sync.WaitGroup
	end := func() {}
	for {
		// Raft drops a notification that is not read in time. So any notification ends the present leadership, even
		// one that says that this node leads.
		var leads bool
		select {
		case leads = <-c.raft.LeaderCh():
		case <-c.restartLeadership:
			leads = c.raft.State() == raft.Leader
		case <-c.ctx.Done():
		}
		end()
		current.Wait()
		if c.ctx.Err() != nil {
			return
		}
		if leads {
			l := &leadership{consensus: c, term: c.raft.CurrentTerm(), queue: batch.NewQueue(&c.group.host.queues), began: time.Now()}
			l.ctx, l.end = context.WithCancel(c.ctx)
			end = l.end
			if c.group.host.barred.Load() {
				current.Go(l.resign)
			} else {
				current.Go(l.run)
			}
		}
	}
}

func (l *leadership) run() {
	g := l.group
	// Raft announces a leader before it has applied the old entries. An empty
	// entry is the barrier, since unlike Raft's own it moves the applied index.
	if _, err := l.commit(l.ctx, nil, nil); err != nil {
		return
	}
	g.logger.Debug("leading", "term", l.term)
	l.leadership.Store(l)
	g.route.setLeadership(l)

	var machine sync.WaitGroup
	machine.Go(func() { g.config.Machine.Lead(l.ctx, g) })
	l.queue.Run(l.ctx, l.commit)

	l.leadership.Store(nil)
	g.route.setLeadership(nil)
	machine.Wait()
	g.logger.Debug("no longer leading", "term", l.term)
}

// commit replicates and applies commands as one entry.
func (l *leadership) commit(_ context.Context, commands [][]byte, _ []Charge) ([][]byte, error) {
	l.committingSince.Store(new(time.Now()))
	future, err := l.append(encodeEntry(entryCommands, l.writeFormat(), commands))
	l.committingSince.Store(nil)
	if err != nil {
		return nil, err
	}
	return future.Response().([][]byte), nil
}

func (l *leadership) writeFormat() uint32 {
	config := &l.group.config
	if config.WriteFormat == nil {
		return config.Format
	}
	return max(config.WriteFormat(), l.format.Load())
}

// append returns the future of an applied entry. Any error ends the leadership,
// so that nothing is ever committed after a command whose fate is unknown.
func (l *leadership) append(entry []byte) (raft.ApplyFuture, error) {
	future, err := awaitOutsideTransfer(l.ctx, l, func() raft.ApplyFuture {
		if !l.leadsIn(l.term) {
			return refusedFuture{}
		}
		return l.raft.Apply(entry, 0)
	})
	if err == nil && future.Response() != nil && l.consensus.ctx.Err() == nil {
		return future, nil
	}
	l.end()
	if errors.Is(err, raft.ErrNotLeader) {
		return nil, ErrNotLeader
	}
	return nil, ErrUnknownOutcome
}

type refusedFuture struct{ raft.ApplyFuture }

func (refusedFuture) Error() error { return raft.ErrNotLeader }

// awaitOutsideTransfer is await for what Raft refuses during a transfer of
// leadership: it waits for the transfer to succeed or fail. Raft can also forget
// to clear that condition, and then only a restart helps.
func awaitOutsideTransfer[F raft.Future](ctx context.Context, l *leadership, ask func() F) (F, error) {
	for began := time.Now(); ; {
		future, err := await(ctx, l.consensus, ask)
		if !errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			return future, err
		}
		if time.Since(began) > transferLimit {
			l.group.logger.Warn("a transfer of leadership is stuck; restarting the replica")
			go l.group.restart(l.consensus)
			return future, raft.ErrNotLeader
		}
		if !sleep(ctx, transferPoll) {
			return future, raft.ErrNotLeader
		}
	}
}

// confirm returns once a majority has recognised this leadership since the call.
func (l *leadership) confirm(ctx context.Context) error {
	since, wait := time.Now(), l.awaitOwnHeartbeats
	if l.group.host.sharesConnections() {
		wait = l.awaitSharedHeartbeats
	}
	if wait(ctx, since) != nil || !l.leadsIn(l.term) {
		return ErrNotLeader
	}
	return nil
}

// awaitSharedHeartbeats has some sent at once for this group, and waits for a majority's answers. All groups that
// confirm at the same time share them.
func (l *leadership) awaitSharedHeartbeats(ctx context.Context, since time.Time) error {
	for _, node := range l.voters() {
		if node != l.group.host.id {
			l.group.host.heartbeaterFor(node).sendSoon(l.group.route)
		}
	}
	ctx, cancel := joinContexts(ctx, l.ctx)
	defer cancel()
	for {
		seen := l.transport.updates.Get()
		if l.transport.followedSince(l.term, since) {
			return nil
		}
		if err := l.transport.updates.Wait(ctx, seen+1); err != nil {
			return err
		}
	}
}

// awaitOwnHeartbeats uses Raft's check of a leadership only to send heartbeats and wait for them. That check also
// counts non-voters, and answers to heartbeats that were sent before the call.
func (l *leadership) awaitOwnHeartbeats(ctx context.Context, since time.Time) error {
	for round := 0; !l.transport.followedSince(l.term, since); round++ {
		if _, err := await(ctx, l.consensus, l.raft.VerifyLeader); err != nil {
			return err
		}
		if round > 1 {
			sleep(ctx, time.Millisecond)
		}
	}
	return nil
}

// whileLeading runs work with a context that also ends with the leadership. It
// returns ErrNotLeader if there is none, or if work fails after it has ended.
func (g *Group) whileLeading(ctx context.Context, work func(context.Context, *leadership) error) error {
	l := g.consensus.Load().leadership.Load()
	if l == nil {
		return ErrNotLeader
	}
	workCtx, cancel := joinContexts(ctx, l.ctx)
	defer cancel()
	err := work(workCtx, l)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case l.ctx.Err() != nil || !l.leadsIn(l.term):
		return ErrNotLeader
	}
	return err
}

// Leading reports whether this replica leads, and is ready to.
func (g *Group) Leading() bool { return g.consensus.Load().leadership.Load() != nil }

// LedFor returns for how long this replica has been leading, or 0.
func (g *Group) LedFor() time.Duration {
	if l := g.consensus.Load().leadership.Load(); l != nil {
		return time.Since(l.began)
	}
	return 0
}

// Stuck reports whether Raft has this replica lead although it commits nothing: its
// majority is still catching up or has stopped writing, or this node may not lead.
func (g *Group) Stuck() bool {
	c := g.consensus.Load()
	since := c.committingSince.Load()
	return c.raft.State() == raft.Leader && (g.host.barred.Load() || since != nil && time.Since(*since) > stuckAfter)
}

// Submit queues a command on this node's leadership, and owns it from then on. It
// neither blocks nor refuses for lack of room, so callers must bound what they
// have outstanding. The command goes into the next entry, or causes one within a
// few milliseconds. Commands commit in the order of their submission.
//
// done may be nil. It runs on another goroutine and must not block. An error
// other than for the command's size means that the leadership is over; the
// command is not repeated.
func (g *Group) Submit(command []byte, done func(result []byte, err error)) {
	err := checkCommand(command)
	if err == nil {
		if l := g.consensus.Load().leadership.Load(); l != nil && l.queue.Submit(command, done) {
			return
		}
		err = ErrNoLeader
	}
	if done != nil {
		go done(nil, err)
	}
}

func checkCommand(command []byte) error {
	if len(command) > MaxCommandBytes {
		return fmt.Errorf("a command of %d bytes is over the limit of %d", len(command), MaxCommandBytes)
	}
	return nil
}

// SetMayLead says whether this node may lead. One that may not still votes and
// replicates. It may also win an election, since its log may be the only one that
// can, but it then runs no machine's Lead, takes no proposal, and hands over at once.
func (h *Host) SetMayLead(may bool) {
	if h.barred.Swap(!may) == may {
		h.RestartLeaderships()
	}
}

// RestartLeaderships ends each of this node's leaderships as if it had been lost, and
// begins it again without an election. It does not wait.
func (h *Host) RestartLeaderships() {
	for _, g := range h.groups() {
		g.consensus.Load().restartLeadership.Send()
	}
}

// resign hands the leadership to a voter that may lead, as soon as there is one.
func (l *leadership) resign() {
	for pause := minSurveyInterval; l.leadsIn(l.term); pause = min(2*pause, surveyInterval) {
		others := slices.DeleteFunc(l.voters(), func(node NodeID) bool { return node == l.group.host.id })
		_, answers := l.group.route.survey(others, l.term)
		answers = slices.DeleteFunc(answers, func(s surveyAnswer) bool { return s.barred || s.lastIndex == 0 })
		if len(answers) > 0 {
			best := slices.MaxFunc(answers, func(a, b surveyAnswer) int { return cmp.Compare(a.lastIndex, b.lastIndex) })
			_ = l.transfer(l.ctx, best.node) // If it fails, the loop tries again.
		}
		if !sleep(l.ctx, pause) {
			return
		}
	}
}
