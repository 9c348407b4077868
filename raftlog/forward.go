package raftlog

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/raftlog/internal/batch"
	"github.com/hookwheel/hookwheel/sched"
)

// forwardTimeout gives up on a connection to a leader that stays leader.
const forwardTimeout = 10 * time.Second

// ForwardChargesIf has this node tell leaders who owns the commands that it forwards, whenever
// everyPeerReadsThem is true. Without that, a leader charges them all to one owner.
func (h *Host) ForwardChargesIf(everyPeerReadsThem func() bool) {
	h.forwardsCharges.Store(&everyPeerReadsThem)
}

// forward sends a list of commands. With their charges, those are one more item at its end.
func (r *route) forward(ctx context.Context, leader NodeID, commands [][]byte, charges []Charge) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	service, parts := servicePropose, commands
	if wanted := r.host.forwardsCharges.Load(); wanted != nil && (*wanted)() {
		service, parts = serviceProposeFor, slices.Concat(commands, [][]byte{encodeCharges(charges)})
	}
	answer, err := r.host.call(ctx, leader, service, r.id, listParts(nil, parts)...)
	if err != nil {
		return nil, err
	}
	d := decoder{data: answer}
	results := d.list()
	if len(results) != len(commands) {
		return nil, errMalformed
	}
	return results, nil
}

// encodeCharges writes each run of equal charges as its length, the work and the owner.
func encodeCharges(charges []Charge) (encoded []byte) {
	for len(charges) > 0 {
		run := 1
		for run < len(charges) && charges[run] == charges[0] {
			run++
		}
		encoded = charges[0].Owner.Append(appendNumbers(encoded, uint64(run), uint64(charges[0].Work)))
		charges = charges[run:]
	}
	return encoded
}

// decodeCharges returns nil unless there are exactly count.
func decodeCharges(encoded []byte, count int) []Charge {
	charges := make([]Charge, 0, count)
	for d := (decoder{data: encoded}); len(d.data) > 0; d.data = d.data[sched.OwnerBytes:] {
		run, work := d.number(), d.number()
		if len(d.data) < sched.OwnerBytes || run > uint64(count-len(charges)) || work > MaxCommandBytes {
			return nil
		}
		for range run {
			charges = append(charges, Charge{Owner: sched.DecodeOwner(d.data), Work: int(work)})
		}
	}
	if len(charges) != count {
		return nil
	}
	return charges
}

func answerProposals(ctx context.Context, g *Group, request []byte) ([]byte, error) {
	d := decoder{data: request}
	commands := d.list()
	return g.commitForwarded(ctx, commands, make([]Charge, len(commands)))
}

func answerChargedProposals(ctx context.Context, g *Group, request []byte) ([]byte, error) {
	d := decoder{data: request}
	items := d.list()
	if len(items) == 0 {
		return nil, errMalformed
	}
	last := len(items) - 1
	return g.commitForwarded(ctx, items[:last], decodeCharges(items[last], last))
}

// commitForwarded never forwards a batch further.
func (g *Group) commitForwarded(ctx context.Context, commands [][]byte, charges []Charge) ([]byte, error) {
	if len(charges) == 0 {
		return nil, errMalformed
	}
	l := g.consensus.Load().leadership.Load()
	if l == nil {
		return nil, ErrNotLeader
	}
	switch results, err := l.queue.DoForwarded(ctx, commands, charges); {
	case errors.Is(err, batch.ErrNotSent):
		return nil, ErrNotLeader
	case err != nil:
		return nil, err
	default:
		return bytes.Join(listParts(nil, results), nil), nil
	}
}
