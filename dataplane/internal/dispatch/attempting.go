package dispatch

import "github.com/hookwheel/hookwheel/dataplane/ids"

// Attempting reports whether a delivery's attempt is under way or being recorded.
func (t *Term) Attempting(delivery ids.ID) bool {
	t.dispatcher.mu.Lock()
	defer t.dispatcher.mu.Unlock()
	c := t.claims[delivery]
	return c != nil && c.stage != buffered
}
