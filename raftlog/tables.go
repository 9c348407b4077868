package raftlog

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const leastCutFlushBytes = FullMemTableBytes / 4

// tableCutter starts a new table wherever the first byte of the keys changes.
//
// Most kinds of key grow at their end. A table with the new keys of one kind
// overlaps almost nothing, and sinks through the levels without being rewritten.
// A table with those of all kinds overlaps everything: compactions then rewrite
// each key seven times instead of once.
//
// It cuts only while flushes are large. Small ones would leave a crowd of tiny
// tables that nothing merges. That depends on their size and not on the load, so a
// store whose memtable is under leastCutFlushBytes never cuts, and pays in compactions.
type tableCutter struct{ cutting atomic.Bool }

func cutTablesByKind(options *pebble.Options) {
	c := new(tableCutter)
	options.Experimental.SpanPolicyFunc = c.span
	options.AddEventListener(pebble.EventListener{FlushBegin: func(flush pebble.FlushInfo) {
		c.cutting.Store(flush.InputBytes >= leastCutFlushBytes)
	}})
}

func (c *tableCutter) span(start []byte) (policy pebble.SpanPolicy, end []byte, err error) {
	if c.cutting.Load() && len(start) > 0 && start[0] < 0xff {
		end = []byte{start[0] + 1}
	}
	return policy, end, nil
}
