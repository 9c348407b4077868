package sched

// MaxWindow is the concurrency at which a [Window] stops growing.
const MaxWindow = 512

const (
	initialWindow = 8
	minWindow     = 2

	// The size is counted in parts of a call. While the window is wary it gains
	// one part per success, and an overload always costs a whole call, so it
	// shrinks only if more than about one attempt in 17 fails.
	partsPerCall = 16
)

// Window finds the concurrency that a recipient can bear. It doubles with each
// round trip while all goes well, gives up one call for each overload, and
// then grows slowly until overloads have ceased for a while. The zero value is
// ready, with a limit of 8.
type Window struct {
	grown int32 // parts above the initial size; negative below it
	wary  int32 // successes still needed before growth is fast again
}

// Limit returns how many attempts may be under way at once.
func (w *Window) Limit() int { return (initialWindow*partsPerCall + int(w.grown)) / partsPerCall }

// Ended records an attempt by its feedback. saturated is as for Succeeded.
func (w *Window) Ended(feedback Feedback, saturated bool) {
	if feedback == Success {
		w.Succeeded(saturated)
	} else if feedback != Failure {
		w.Overloaded()
	}
}

// Succeeded records a successful attempt. saturated says whether the limit was
// delaying work; if not, the success says nothing about a larger one.
func (w *Window) Succeeded(saturated bool) {
	gain := int32(partsPerCall)
	if w.wary > 0 {
		w.wary--
		gain = 1
	}
	if saturated {
		w.grown = min(w.grown+gain, (MaxWindow-initialWindow)*partsPerCall)
	}
}

// Overloaded records a timeout, a 429, a 5xx or a connection error.
func (w *Window) Overloaded() {
	w.grown = max(w.grown-partsPerCall, (minWindow-initialWindow)*partsPerCall)
	// Two round trips, and time for even a small window to try one call more.
	w.wary = int32(2*w.Limit() + 2*partsPerCall)
}
