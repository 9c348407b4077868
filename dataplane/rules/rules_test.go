package rules

import (
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
	"github.com/hookwheel/hookwheel/sched"
)

func newEngine(t testing.TB) *Engine {
	engine := New()
	t.Cleanup(engine.Close)
	return engine
}

func BenchmarkFilter(b *testing.B) {
	engine, e := newEngine(b), rulestest.Push()
	for b.Loop() {
		subject := engine.NewQuickSubject(sched.Owner{}, e)
		if matches, err := engine.Matches(ids.ID{1}, `body.action == "opened" && body.repository.name == "widgets"`, subject); !matches {
			b.Fatal(err)
		}
		subject.Close()
	}
}

func TestAFilterIsCompiledAgainOnlyWhenItsSourceChanges(t *testing.T) {
	engine, endpoint := newEngine(t), ids.ID{1}
	subject := engine.NewQuickSubject(sched.Owner{}, rulestest.Event(`{"n": 1}`))
	defer subject.Close()
	use := func(source string, want bool) *compiledFilter {
		t.Helper()
		if matches, err := engine.Matches(endpoint, source, subject); matches != want || err != nil {
			t.Fatalf("%s: %t, %v", source, matches, err)
		}
		cached, _ := engine.filters.Load(endpoint)
		return cached.(*compiledFilter)
	}
	first := use("body.n == 1", true)
	if again := use("body.n == 1", true); again != first {
		t.Error("the same source was compiled twice")
	}
	use("body.n == 2", false)
	engine.Forget([]ids.ID{endpoint})
	if _, found := engine.filters.Load(endpoint); found {
		t.Error("a forgotten endpoint's filter is kept")
	}
}
