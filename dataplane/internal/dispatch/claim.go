package dispatch

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

type stage uint8

const (
	buffered stage = iota
	underWay
	recording // Its outcome has yet to commit.
	released
)

// claim is a delivery that is held in memory. While it exists, nothing else
// picks that delivery up.
type claim struct {
	queue        *queue
	id           ids.ID
	delivery     *record.Delivery
	payload      []byte            // Nil if it must be read from the store.
	endpoint     *routing.Endpoint // As of the attempt's start; nil for a job.
	stage        stage
	bytes        int // What it holds while it is buffered.
	slots        int
	doubtful     bool
	transforming bool
	next         *claim
}

func (c *claim) estimateBytes() int {
	const recordBytes, attemptBytes = 512, 128
	bytes := recordBytes + len(c.payload)
	for _, attempt := range c.delivery.Attempts {
		bytes += attemptBytes + len(attempt.Url) + len(attempt.Error)
	}
	return bytes
}

func (c *claim) slotsNeeded() int { return 1 + int(c.delivery.PayloadBytes)/bytesPerSlot }

// claimList is first in, first out.
type claimList struct {
	first, last *claim
	length      int
}

func (l *claimList) push(c *claim) {
	if l.first == nil {
		l.first = c
	} else {
		l.last.next = c
	}
	l.last = c
	l.length++
}

func (l *claimList) pop() *claim {
	c := l.first
	if c == nil {
		return nil
	}
	if l.first, c.next = c.next, nil; l.first == nil {
		l.last = nil
	}
	l.length--
	return c
}
