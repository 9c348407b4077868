package routing

import (
	"slices"
	"strings"
)

const maxEventTypes = 1000

// typeSet matches event types. Both lists are sorted.
type typeSet struct {
	exact    []string
	families []string // "invoice." for "invoice.*"
}

func (s *typeSet) has(eventType string) bool {
	if _, found := slices.BinarySearch(s.exact, eventType); found {
		return true
	}
	for i := range len(eventType) {
		if eventType[i] != '.' {
			continue
		}
		if _, found := slices.BinarySearch(s.families, eventType[:i+1]); found {
			return true
		}
	}
	return false
}

func (c *checker) eventTypes(patterns []string) *typeSet {
	if len(patterns) == 0 {
		return nil
	}
	c.count("event_types", len(patterns), maxEventTypes)
	set := &typeSet{}
	for i, pattern := range patterns {
		stem, isFamily := strings.CutSuffix(pattern, ".*")
		switch {
		case stem == "" || len(pattern) > MaxTypeBytes || !isPlainText(stem) || strings.TrimSpace(stem) != stem:
			c.refuse(item("event_types", i), "must be 1 to %d bytes of text, with no control characters and no space at either end", MaxTypeBytes)
		case strings.Contains(stem, "*"):
			c.refuse(item("event_types", i), "must be an exact type or end in .* as invoice.* does, not %q; an empty list takes all types", pattern)
		}
		if isFamily {
			set.families = append(set.families, stem+".")
		} else {
			set.exact = append(set.exact, pattern)
		}
	}
	slices.Sort(set.exact)
	slices.Sort(set.families)
	return set
}
