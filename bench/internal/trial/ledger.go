package trial

import (
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	// MaxFanOut is the most recipients that one event can be checked against.
	MaxFanOut = 64

	pageEntries = 1 << 14
)

// ledger records, without locks, which events were acknowledged and which of
// their recipients got them. Its memory grows with the events sent.
type ledger struct {
	fanOut int
	limit  int
	pages  []atomic.Pointer[[pageEntries]entry]

	issued     atomic.Int64
	accepted   atomic.Int64
	delivered  atomic.Int64
	duplicated atomic.Int64
	altered    atomic.Int64
	failures   atomic.Int64
}

type entry struct {
	due          atomic.Int64
	arrived      atomic.Uint64 // One bit for each recipient.
	acknowledged atomic.Bool
	// answered is set once the request has ended, with any outcome.
	answered atomic.Bool
	// failed is set once the receiver has failed an attempt on purpose.
	failed atomic.Bool
}

func newLedger(maxEvents, fanOut int) *ledger {
	return &ledger{fanOut: fanOut, limit: maxEvents, pages: make([]atomic.Pointer[[pageEntries]entry], maxEvents/pageEntries+1)}
}

// issue numbers count new events, unless that would pass the limit.
func (l *ledger) issue(count int) (first int, ok bool) {
	end := int(l.issued.Add(int64(count)))
	return end - count, end <= l.limit
}

func (l *ledger) sent() int { return min(int(l.issued.Load()), l.limit) }

func (l *ledger) entry(number int) *entry {
	page := &l.pages[number/pageEntries]
	if page.Load() == nil {
		page.CompareAndSwap(nil, new([pageEntries]entry))
	}
	return &page.Load()[number%pageEntries]
}

func (l *ledger) acknowledge(number int) {
	l.entry(number).acknowledged.Store(true)
	l.accepted.Add(1)
}

// arrive records an arrival. For the first at that recipient it returns when
// the event was due to be sent.
func (l *ledger) arrive(number, recipient int) (due time.Duration, first bool) {
	entry, bit := l.entry(number), uint64(1)<<recipient
	if entry.arrived.Or(bit)&bit != 0 {
		l.duplicated.Add(1)
		return 0, false
	}
	l.delivered.Add(1)
	return time.Duration(entry.due.Load()), true
}

// fail reports whether this is the first call for the event.
func (l *ledger) fail(number int) bool {
	first := !l.entry(number).failed.Swap(true)
	if first {
		l.failures.Add(1)
	}
	return first
}

// owed is a quick lower bound of missing: events may arrive unacknowledged.
func (l *ledger) owed() int64 { return l.accepted.Load()*int64(l.fanOut) - l.delivered.Load() }

// missing counts the deliveries of acknowledged events that have not arrived.
func (l *ledger) missing() (count int64) {
	for number := range l.sent() {
		if entry := l.entry(number); entry.acknowledged.Load() {
			count += int64(l.fanOut - bits.OnesCount64(entry.arrived.Load()))
		}
	}
	return count
}
