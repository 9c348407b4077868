//go:build !race

package provider

import (
	"slices"
	"testing"
)

// The race detector makes pools drop items, so this runs only without it.
func TestUsualChecksDoNotAllocate(t *testing.T) {
	for _, s := range senders() {
		if !slices.Contains([]string{"github", "gitlab", "stripe", "shopify", "svix", "paddle", "hmac", "basic"}, s.provider) {
			continue
		}
		v, r := s.verifier(t, "old", "new"), s.send("new", now(), event)
		headers := slices.Clone(r.Headers)
		allocations := testing.AllocsPerRun(100, func() {
			r.Headers = append(r.Headers[:0], headers...)
			if _, failure := v.Check(r); failure != nil {
				t.Fatal(failure.Detail)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: a check makes %v allocations", s.provider, allocations)
		}
	}
}
