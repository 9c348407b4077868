package routing

import (
	"slices"
	"strings"
)

const maxEventTypes = 1000

// TypeSet matches event types, exactly or by a pattern such as invoice.*. A nil
// set matches every type.
type TypeSet struct {
	// Both lists are sorted.
	exact    []string
	families []string // "invoice." for "invoice.*"
}

// NewTypeSet returns the set of some patterns, or nil if there are none. It does
// not check them, and a malformed one matches only itself.
func NewTypeSet(patterns []string) *TypeSet {
	if len(patterns) == 0 {
		return nil
	}
	set := &TypeSet{}
	for _, pattern := range patterns {
		if stem, isFamily := strings.CutSuffix(pattern, ".*"); isFamily {
			set.families = append(set.families, stem+".")
		} else {
			set.exact = append(set.exact, pattern)
		}
	}
	slices.Sort(set.exact)
	slices.Sort(set.families)
	return set
}

// Allows reports whether the set takes a type, at the cost of one search for
// each dot in it.
func (s *TypeSet) Allows(eventType string) bool {
	if s == nil {
		return true
	}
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

// CheckType returns a [*FieldError] if an item of a field's list is neither a
// type nor a pattern.
func CheckType(field string, index int, pattern string) error {
	switch stem := strings.TrimSuffix(pattern, ".*"); {
	case stem == "" || len(pattern) > MaxTypeBytes || !isPlainText(stem) || strings.TrimSpace(stem) != stem:
		return refusal(item(field, index), "must be 1 to %d bytes of text, with no control characters and no space at either end", MaxTypeBytes)
	case strings.Contains(stem, "*"):
		return refusal(item(field, index), "must be an exact type or end in .* as invoice.* does, not %q; an empty list takes all types", pattern)
	}
	return nil
}

func (c *checker) eventTypes(patterns []string) *TypeSet {
	c.count("event_types", len(patterns), maxEventTypes)
	for i, pattern := range patterns {
		c.add(CheckType("event_types", i, pattern))
	}
	return NewTypeSet(patterns)
}
