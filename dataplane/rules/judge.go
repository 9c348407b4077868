package rules

import "github.com/hookwheel/hookwheel/dataplane/rules/internal/filter"

// Verdict is what a filter makes of an event, with the reason for no match.
type Verdict = filter.Verdict

// Judge is Engine.Matches for someone who asks why. It compiles the filter each time.
func Judge(source string, subject *Subject) (Verdict, error) { return filter.Judge(source, subject) }
