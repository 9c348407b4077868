package routing

import (
	"runtime"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

func bytesAllocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// addOneByOne reads the channel after each step, as arriving events would.
func addOneByOne(t testing.TB, count int) *Table {
	table := apply(t, NewTable(), oneOfEach(t, "", "", ""))
	for n := range count {
		apply(t, table, Update{Endpoints: []EndpointSource{endpointSource(t, 100+n, "", theChannel)}})
		if got := len(table.Subscribers(numbered(theChannel))); got != n+2 {
			t.Fatalf("%d subscribers, want %d", got, n+2)
		}
	}
	return table
}

func editAndDeleteOneByOne(t testing.TB, table *Table, count int) {
	for n := range count {
		apply(t, table, Update{Endpoints: []EndpointSource{endpointSource(t, 100+n, "", theChannel)}})
		apply(t, table, Update{Deleted: []ids.ID{numbered(100 + n)}})
	}
}

// Copying a list or map on each change would show as memory allocated, which
// unlike time does not depend on the machine's load.
func TestAChangeCostsTheSameOnAWideChannel(t *testing.T) {
	costPerEndpoint := func(count int) uint64 {
		return bytesAllocated(func() { editAndDeleteOneByOne(t, addOneByOne(t, count), count) }) / uint64(count)
	}
	if narrow, wide := costPerEndpoint(200), costPerEndpoint(10_000); wide > narrow*3/2 {
		t.Errorf("an endpoint costs %d bytes among 200, and %d among 10,000", narrow, wide)
	}
}

func TestEndpointsAreCompact(t *testing.T) {
	const count, budget = 10_000, 2000
	before := liveBytes()
	table := addOneByOne(t, count)
	if each := (liveBytes() - before) / count; each > budget {
		t.Errorf("an endpoint keeps %d bytes, and may keep %d", each, budget)
	}
	runtime.KeepAlive(table)
}

func BenchmarkAdd100000EndpointsOneByOne(b *testing.B) {
	const count = 100_000
	before := liveBytes()
	var table *Table
	for b.Loop() {
		table = addOneByOne(b, count)
	}
	b.ReportMetric(float64(liveBytes()-before)/count, "B/endpoint")
	runtime.KeepAlive(table)
}
