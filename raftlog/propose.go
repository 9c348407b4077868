package raftlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookwheel/hookwheel/raftlog/internal/batch"
	"github.com/hookwheel/hookwheel/raftlog/internal/wire"
	"github.com/hookwheel/hookwheel/sched"
)

// retryPause is the wait before asking the same leader again.
const retryPause = 25 * time.Millisecond

// Propose commits a command and returns its result. It finds the leader, on this
// node or another, and waits out elections until ctx ends. It repeats a command
// whose outcome is unknown, so commands must be idempotent. If it fails it may
// go on using command, which the caller must then leave alone.
//
// An error wraps ErrUnknownOutcome if the command may yet take effect.
func (h *Host) Propose(ctx context.Context, id GroupID, command []byte) ([]byte, error) {
	return h.ProposeFor(ctx, id, Charge{}, command)
}

// Charge says whose share of the line for a commit a command takes.
type Charge = batch.Charge

// ProposeFor is Propose on an owner's behalf. Past that owner's share it fails with ErrBusy.
func (h *Host) ProposeFor(ctx context.Context, id GroupID, charge Charge, command []byte) ([]byte, error) {
	if err := checkCommand(command); err != nil {
		return nil, err
	}
	r, sent := h.route(id), false
	for {
		p := r.path.Load()
		if p.queue != nil && ctx.Err() == nil {
			result, err := p.queue.Do(ctx, command, charge)
			if err == nil {
				return result, nil
			}
			if errors.Is(err, ErrBusy) {
				h.refusedProposals.Add(1)
				return nil, proposalError(ctx, err, sent)
			}
			sent = sent || !errors.Is(err, batch.ErrNotSent) && !errors.Is(err, ErrNotLeader)
		}
		if err := r.awaitRetry(ctx, p); err != nil {
			return nil, proposalError(ctx, err, sent)
		}
	}
}

// proposalError returns the error of a proposal that gives up. If an earlier try may have reached a
// leader, it wraps neither ErrBusy nor ErrNoLeader, which tell the caller that nothing was stored.
func proposalError(ctx context.Context, err error, sent bool) error {
	switch {
	case !sent:
		return err
	case errors.Is(err, ErrNoLeader):
		err = ctx.Err()
	case errors.Is(err, ErrBusy):
		err = errors.New(err.Error())
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
}

// awaitRetry waits until it is worth trying again after tried gave no answer.
func (r *route) awaitRetry(ctx context.Context, tried *path) error {
	var pause <-chan time.Time
	if tried.leader != "" {
		r.wake.Send()
		pause = time.After(retryPause)
	}
	select {
	case <-tried.ctx.Done():
	case <-pause:
	case <-ctx.Done():
	}
	if r.host.ctx.Err() != nil {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w for group %d: %w", ErrNoLeader, r.id, err)
	}
	return nil
}

// LineStatus describes the lines for a commit on this node to an operator.
func (h *Host) LineStatus() (status sched.Status) {
	for _, r := range *h.routes.Load() {
		if queue := r.path.Load().queue; queue != nil {
			status.Add(queue.Status())
		}
	}
	status.Refused = h.refusedProposals.Load() // The queues come and go with their leaders.
	return status
}

// Query has the machine of the group's leader answer request, from a state that
// holds every command acknowledged before the call. It finds the leader and waits
// as Propose does. An answer is at most 64 MiB. From another node, the machine's
// error arrives as a *RemoteError.
func (h *Host) Query(ctx context.Context, id GroupID, request []byte) ([]byte, error) {
	if err := wire.CheckSize(len(request)); err != nil {
		return nil, err
	}
	return h.route(id).ask(ctx, serviceQuery, answerQuery, request)
}

func answerQuery(ctx context.Context, g *Group, request []byte) (answer []byte, err error) {
	err = g.whileLeading(ctx, func(ctx context.Context, l *leadership) (err error) {
		if err := l.confirm(ctx); err != nil {
			return err
		}
		if answer, err = g.config.Machine.Query(ctx, g, request); err != nil {
			return err
		}
		return wire.CheckSize(len(answer))
	})
	return answer, err
}

// ask has the leader run handler, which is the one behind service.
func (r *route) ask(ctx context.Context, service string, handler groupHandler, request []byte) ([]byte, error) {
	for {
		p := r.path.Load()
		if g := r.group.Load(); p.leader == r.host.id && g != nil {
			//nolint:errorlint // A machine's error may wrap ErrNotLeader, and is still its answer.
			if answer, err := handler(ctx, g, request); err != ErrNotLeader {
				return answer, err
			}
		} else if p.leader != "" {
			callCtx, cancel := joinContexts(ctx, p.ctx)
			answer, err := r.host.call(callCtx, p.leader, service, r.id, request)
			cancel()
			if _, answered := errors.AsType[*RemoteError](err); answered || err == nil {
				return answer, err
			}
		}
		if err := r.awaitRetry(ctx, p); err != nil {
			return nil, err
		}
	}
}
