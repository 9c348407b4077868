//go:build !race

package httpapi

import "testing"

// The one allocation is fasthttp's, as it checks that the body was read. The
// race detector makes pools drop items, so this runs only without it.
func TestInboundHardlyAllocates(t *testing.T) {
	c := start(t, Config{Store: new(discarding)}).dial()
	scratch := make([]byte, 4096)
	for _, size := range []int{1 << 10, 8 << 10, 100_000} {
		request := []byte(post(in("plain")+"/a?b", randomBody(size), "Content-Type: application/json"))
		if allocations := testing.AllocsPerRun(200, func() { c.roundTrip(request, scratch) }); allocations > 1 {
			t.Errorf("a webhook of %d bytes makes %v allocations, want at most 1", size, allocations)
		}
	}
}
