package retention

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
)

const (
	// spanMS is the precision of the deadlines. Rounding them down is safe, since it only has the
	// log truncated sooner.
	spanMS = 60_000
	// maxSpans covers three days of one retention. Past it, the oldest spans are merged.
	maxSpans = 4096
)

// LogDeadlines tracks how much of a replica's Raft log contains expired payloads. Only Expired may
// be called from another goroutine than the machine's.
type LogDeadlines struct {
	// spans are in ascending order of both index and deadline.
	spans   []logSpan
	expired atomic.Uint64
}

// logSpan says that the entries up to an index contain something with a deadline this early.
type logSpan struct {
	lastIndex  uint64
	deadlineMS int64
}

// Load assumes that the entries applied so far may contain any payload that has been stored.
func (l *LogDeadlines) Load(store partition.Reader, appliedIndex uint64) error {
	earliestMS := int64(math.MaxInt64)
	for _, list := range keys.Perishable() {
		err := store.Scan(list, keys.End(list), func(key, _ []byte) (bool, error) {
			earliestMS = min(earliestMS, keys.Time(key[len(list):]))
			return false, nil
		})
		if err != nil {
			return err
		}
	}
	horizon, err := store.Horizon()
	l.spans = []logSpan{{appliedIndex, earliestMS}}
	if horizon.TimeMs != 0 {
		l.expired.Store(appliedIndex)
	}
	return err
}

// Applied records the deadlines and the sweep in the entry at index.
func (l *LogDeadlines) Applied(index uint64, changes *partition.Changes) {
	if changes.DeadlineMS != 0 {
		span := logSpan{index, changes.DeadlineMS / spanMS * spanMS}
		for len(l.spans) > 0 && l.spans[len(l.spans)-1].deadlineMS >= span.deadlineMS {
			l.spans = l.spans[:len(l.spans)-1]
		}
		if l.spans = append(l.spans, span); len(l.spans) > maxSpans {
			l.spans[1].deadlineMS = l.spans[0].deadlineMS
			l.spans = slices.Delete(l.spans, 0, 1)
		}
	}
	for len(l.spans) > 0 && l.spans[0].deadlineMS <= changes.SweptMS {
		l.expired.Store(min(l.spans[0].lastIndex+1, index))
		l.spans = l.spans[1:]
	}
}

// Expired returns an index before which the log may contain expired payloads.
func (l *LogDeadlines) Expired() uint64 { return l.expired.Load() }
