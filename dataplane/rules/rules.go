// Package rules runs what users write for their endpoints: filters in CEL, and
// transforms in JavaScript. An endpoint with neither never comes here, and a node
// starts no engine until one does. The package is not for use outside Hookwheel.
package rules

import (
	"context"
	"runtime"
	"strings"
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/filter"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/transform"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
)

const (
	// maxDetailBytes bounds what each delivery stores of an error.
	maxDetailBytes = 512
	maxWorkers     = 8
)

type (
	// Event is what a rule is run on.
	Event = view.Event
	// Subject is an event as filters see it. They share what it has parsed.
	Subject = filter.Subject
	// Output is an event after its transform.
	Output = transform.Output
	// Failure is an error that the rule itself caused.
	Failure = transform.Failure
)

// Detail returns an error as one short line of text, fit to be stored.
func Detail(err error) string {
	text := err.Error()
	if len(text) > maxDetailBytes {
		text = text[:maxDetailBytes] + "…"
	}
	return view.Text(strings.NewReplacer("\r", " ", "\n", " ").Replace(text))
}

// Engine runs the rules of one node's endpoints. It is safe for concurrent use.
type Engine struct {
	pool  *transform.Pool
	heavy *filter.Gate
	// Both are keyed by endpoint and filled on first use, so the number of rules does not slow a
	// node's start.
	filters, scores sync.Map
}

type compiledFilter struct {
	source  string
	compile func() (*filter.Filter, error)
}

// New returns an engine, which must be closed.
func New() *Engine {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	return &Engine{pool: transform.NewPool(workers), heavy: filter.NewGate(max(workers/2, 1))}
}

// Close ends the engine's processes.
func (e *Engine) Close() { e.pool.Close() }

// Forget drops what the engine keeps for endpoints that were changed or deleted.
func (e *Engine) Forget(endpoints []ids.ID) {
	for _, endpoint := range endpoints {
		e.filters.Delete(endpoint)
		e.scores.Delete(endpoint)
	}
}

// NewSubject readies a project's event for filters. The subject must be closed soon.
func (e *Engine) NewSubject(project ids.ID, event Event) *Subject {
	return filter.NewSubject(project, event, e.heavy)
}

// Matches reports whether an endpoint's filter is true of an event, or returns why it cannot be
// evaluated. With a zero endpoint, the compiled filter is not cached.
func (e *Engine) Matches(endpoint ids.ID, source string, subject *Subject) (bool, error) {
	known, _ := e.filters.Load(endpoint)
	entry, _ := known.(*compiledFilter)
	if entry == nil || entry.source != source {
		entry = &compiledFilter{source, sync.OnceValues(func() (*filter.Filter, error) { return filter.Compile(source) })}
		if !endpoint.IsZero() {
			e.filters.Store(endpoint, entry)
		}
	}
	compiled, err := entry.compile()
	if err != nil {
		return false, err
	}
	return compiled.Matches(subject)
}

// Transform runs an endpoint's transform. The output is nil if that skips the event. An error other
// than a Failure is temporary. With a zero endpoint, the run has a lower priority than those of
// deliveries.
func (e *Engine) Transform(ctx context.Context, endpoint ids.ID, source string, event Event) (*Output, error) {
	if endpoint.IsZero() {
		return e.pool.Run(ctx, source, transform.Slow(), event)
	}
	score, _ := e.scores.LoadOrStore(endpoint, new(transform.Score))
	return e.pool.Run(ctx, source, score.(*transform.Score), event)
}

// Verdict is a filter's result for an event, with the reason if it does not match.
type Verdict = filter.Verdict

// Judge is like Engine.Matches, but also says why an event does not match. It compiles the filter
// each time.
func Judge(source string, subject *Subject) (Verdict, error) { return filter.Judge(source, subject) }
