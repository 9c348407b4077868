package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

const (
	bytesPerSlot = 32 << 10
	// answerLife is how long a finished attempt shows that a recipient does not hang.
	answerLife = 2 * time.Second
	// Once doubtful queues hold pacedFrom slots, their starts are doubtfulGap apart. Calls
	// that start together time out together, and a thousand new connections at once delay everyone.
	pacedFrom   = 256
	doubtfulGap = 2 * time.Millisecond
)

// standing is what a queue's recipient has shown of itself lately.
type standing uint8

const (
	// resting has nothing under way and needs one slot, and its last attempt did not time out.
	resting standing = iota
	// answering has just finished an attempt without timing out.
	answering
	// doubtful may be hanging, or holds so many slots that it would do harm if it began to.
	doubtful
	standings
)

// budget shares out the node's in-flight slots. Queues of one standing take
// turns, and so do the standings. Doubtful queues together get three eighths of
// the slots, so recipients that hang cannot fill the node; and the last eighth
// is kept for resting queues, so a few busy recipients cannot either.
type budget struct {
	total, used, usedByDoubtful int
	lastDoubtful                time.Time

	turns [standings]sched.Turns[*queue]
	last  standing
}

func (b *budget) standingOf(q *queue, now time.Time) standing {
	switch next := q.next(); {
	case q.timedOut, q.slots >= b.total/4:
		return doubtful
	case q.running == 0 && (next == nil || next.slotsNeeded() == 1):
		return resting
	case q.running == 0 && q.proven, now.Sub(q.lastAnswer) < answerLife:
		return answering
	default:
		return doubtful
	}
}

// paced reports whether it is too soon for another doubtful start.
func (b *budget) paced(now time.Time) bool {
	return b.usedByDoubtful >= pacedFrom && now.Sub(b.lastDoubtful).Abs() < doubtfulGap
}

// wake returns when a queue that waits only for the pace may start.
func (b *budget) wake(now time.Time) (at time.Time, wanted bool) {
	return b.lastDoubtful.Add(doubtfulGap), b.turns[doubtful].Len() > 0 && b.paced(now)
}

func (b *budget) admits(s standing, now time.Time) bool {
	switch s {
	case resting:
		return b.used < b.total
	case answering:
		return b.used < b.total*7/8
	default:
		return b.used < b.total*7/8 && b.usedByDoubtful < b.total*3/8 && !b.paced(now)
	}
}

// nextTurn returns the next queue that there is room for, or nil.
func (b *budget) nextTurn(now time.Time) *queue {
	for range standings {
		b.last = (b.last + 1) % standings
		if b.turns[b.last].Len() > 0 && b.admits(b.last, now) {
			q, _ := b.turns[b.last].Pop()
			return q
		}
	}
	return nil
}

// take may overdraw by one payload, so that the largest still gets its turn.
func (b *budget) take(c *claim, s standing, now time.Time) {
	c.slots, c.doubtful = c.slotsNeeded(), s == doubtful
	b.used += c.slots
	c.queue.slots += c.slots
	if c.doubtful {
		b.usedByDoubtful += c.slots
		b.lastDoubtful = now
	}
}

// shrink gives back all but keep of a claim's slots.
func (b *budget) shrink(c *claim, keep int) {
	b.used -= c.slots - keep
	c.queue.slots -= c.slots - keep
	if c.doubtful {
		b.usedByDoubtful -= c.slots
	}
	c.slots, c.doubtful = keep, false
}
