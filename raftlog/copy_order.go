package raftlog

import (
	"context"
	"errors"
	"time"
)

// orderInterval is how often a leader repeats its order to a follower that is being filled.
const orderInterval = 100 * time.Millisecond

var errStillCopying = errors.New("the follower is still being filled")

// copyOrder tells a follower that the leader's log no longer has what it needs.
type copyOrder struct {
	// firstIndex is where the leader's log starts. A copy must reach at least that far.
	firstIndex uint64
	// sources are the members that keep up, with the leader last, since it is the busiest.
	sources []NodeID
	// urgent says that the group can commit nothing without this follower.
	urgent bool
}

// orderCopy has a follower fill itself. Once the follower has applied an entry that
// this log holds, it returns that entry's index.
func (c *consensus) orderCopy(node NodeID, term uint64) (uint64, error) {
	g := c.group
	first, _ := c.log.Bounds()
	var sources [][]byte
	for _, other := range c.otherMembers() {
		if p := c.transport.progress(other, term); other != node && p.inContact() && p.match >= first {
			sources = append(sources, []byte(other))
		}
	}
	sources = append(sources, []byte(g.host.id))
	ctx, cancel := context.WithTimeout(c.ctx, heartbeatTimeout)
	defer cancel()
	answer, err := g.host.call(ctx, node, serviceCopyOrder, g.config.ID, listParts(appendNumbers(nil, first, flag(g.Stuck())), sources)...)
	if err != nil {
		return 0, err
	}
	d := decoder{data: answer}
	if applied := d.number(); applied >= first {
		return applied, nil
	}
	return 0, errStillCopying
}

// answerCopyOrder answers with the applied index, and has the replica filled if that is too low.
func (g *Group) answerCopyOrder(_ context.Context, request []byte) ([]byte, error) {
	d := decoder{data: request}
	order := copyOrder{firstIndex: d.number(), urgent: d.number() == 1}
	for _, source := range d.list() {
		order.sources = append(order.sources, NodeID(source))
	}
	if len(order.sources) == 0 {
		return nil, errMalformed
	}
	applied := g.applied.get()
	if applied < order.firstIndex {
		g.copier.start(order)
	}
	return appendNumbers(nil, applied), nil
}
