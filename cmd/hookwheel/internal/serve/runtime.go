package serve

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// addSpareProcessor lets Go run one more goroutine than there are processors, unless
// the operator has set GOMAXPROCS. One that is in an fsync keeps its thread's slot for
// a while, which would leave a processor idle.
func addSpareProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS()
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
}

// gcHeadroomBytes is how much garbage may pile up between collections. Most of a
// busy node's heap is Pebble's memtables and cache, which hold no pointers and
// cost nothing to mark, so Go's default of doubling the heap would buy no speed.
const gcHeadroomBytes = 96 << 20

// gcHeadroomPerGoroutine adds to that, since each collection scans every stack, and each connection has one.
const gcHeadroomPerGoroutine = 8 << 10

// gcPercent gives a small heap Go's default, and keeps the collector's share of
// the processor bounded however large the heap grows.
func gcPercent(liveBytes uint64, goroutines int) int {
	const least, most = 35, 100
	headroom := gcHeadroomBytes + uint64(goroutines)*gcHeadroomPerGoroutine
	return int(min(max(100*headroom/max(liveBytes, 1), least), most))
}

// tuneCollector follows the heap's size until ctx ends, unless the operator has set GOGC.
func tuneCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" || ctx.Err() != nil {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64(), runtime.NumGoroutine()))
	// An object that nothing refers to is cleaned up after the next collection.
	runtime.AddCleanup(new(*byte), tuneCollector, ctx)
}
