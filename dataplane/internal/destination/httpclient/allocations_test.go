//go:build !race

package httpclient

import (
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
)

// The race detector makes sync.Pool drop what it is given.
func TestPooledAttemptAllocatesNothing(t *testing.T) {
	w := newWorld(t)
	a := usualAttempt(w)
	var result attempt.Result
	allocations := testing.AllocsPerRun(200, func() { w.sender.Send(t.Context(), a, &result) })
	if allocations != 0 || string(result.ResponseBody) != "ok" {
		t.Errorf("%v allocations for %+v", allocations, result)
	}
}
