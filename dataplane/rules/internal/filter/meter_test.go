package filter

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
	"github.com/hookwheel/hookwheel/sched"
)

func TestRunawayFiltersEndWithinTheirLimit(t *testing.T) {
	e := rulestest.Event(`{"text": "` + strings.Repeat("a", 1<<20) + `", "list": [` + strings.Repeat("0,", 5000) + `0], "zeros": [` + strings.Repeat("0,", 1<<20) + `0]}`)
	chain := func(step string) string { return strings.Repeat(".map(x, "+step+")", 40) }
	for name, source := range map[string]string{
		"doubled text":    `size(["ab"]` + chain("x + x") + `[0]) > 0`,
		"doubled list":    `2 in [[1]]` + chain("x + x") + `[0]`,
		"shared lists":    `[1]` + chain("[x, x]") + `.all(x, x == x)`,
		"shared maps":     `[1]` + chain("{1: x, 2: x}") + `.all(x, x in [x])`,
		"nested loops":    `body.list.all(a, body.list.all(b, body.list.all(c, true))) || true`,
		"copies":          `size(body.list.map(x, bytes(body.text))) > 0`,
		"searches":        `body.list.exists(x, body.text.contains("b"))`,
		"memberships":     `body.list.exists(x, 1 in body.list)`,
		"long keys":       `body.list.exists(x, headers[body.text] == "")`,
		"long pattern":    `body.text.matches("(a?){500}b")`,
		"time zones":      `body.list.all(x, timestamp(0).getHours("Europe/Paris") >= 0)`,
		"a million items": `size(body.zeros) > 0`,
	} {
		var got string
		if used := rulestest.Allocated(func() { got = verdict(source, e) }); got != "it exceeded the cost limit" || used > mostAllocated {
			t.Errorf("%s: %s, after allocating %d bytes", name, got, used)
		}
	}
	if got := verdict(`body.list.all(x, x >= 0 && x < 5) && !body.text.contains("b")`, e); got != "true" {
		t.Errorf("a long list within the limit: %s", got)
	}
}

func TestGzipBombTakesNoMemory(t *testing.T) {
	e := rulestest.Event(rulestest.Bomb(), rulestest.AsGzip)
	var got string
	if used := rulestest.Allocated(func() { got = verdict(`body.a == 1`, e) }); !strings.Contains(got, "inflates to more") || used > 16<<20 {
		t.Errorf("%s, after allocating %d bytes", got, used)
	}
}

func quickSubject(e view.Event) *Subject { return NewQuickSubject(sched.Owner{}, e, NewWorkers(1)) }

func TestFiltersOnAQuickSubjectShareOneParse(t *testing.T) {
	cheap := compile(t, `body.n == 1 && body.word.startsWith("a")`)
	subject := quickSubject(rulestest.Event(rulestest.Gzipped(`{"text": "`+strings.Repeat("a", 8<<20)+`", "word": "ab", "n": 1}`), rulestest.AsGzip))
	defer subject.Close()
	match := func() {
		if matches, err := cheap.Matches(subject); !matches || err != nil {
			t.Fatalf("got %t and %v", matches, err)
		}
	}
	match()
	if used := rulestest.Allocated(match); used > 16<<10 {
		t.Errorf("one more filter allocated %d bytes", used)
	}
}

// However many filters come before it, on either kind of subject, a filter gives the verdict that it gives
// alone. On a quick subject it may give none instead.
func TestAVerdictDependsOnTheFilterAndTheEventAlone(t *testing.T) {
	list := func(items int) string { return "[" + strings.Repeat("0,", items-1) + "0]" }
	half := list(costLimit / stepCost * 5 / 8)
	e := rulestest.Event(`{"n": 1, "text": "` + strings.Repeat("a", 1<<20) + `", "short": ` + list(50) + `, "list": ` + list(1000) + `, "a": ` + half + `, "b": ` + half + `}`)
	alone := map[string]string{
		`body.n == 1`:                         "true",
		`body.missing == 1`:                   "false",
		`body.short.all(x, x == 0)`:           "true",
		`body.list.exists(x, x == 1)`:         "false",
		`!body.text.contains("b")`:            "true",
		`body.a[0] == 0`:                      "true",
		`body.b[0] == 0`:                      "true",
		`body.a[0] == body.b[0]`:              "it exceeded the cost limit", // Even after others have parsed both.
		`body.list.all(x, body.text != type)`: "it exceeded the cost limit",
	}
	sources, filters := slices.Sorted(maps.Keys(alone)), map[string]*Filter{}
	for _, source := range sources {
		if filters[source] = compile(t, source); verdict(source, e) != alone[source] {
			t.Fatalf("alone, %s gives %s", source, verdict(source, e))
		}
	}
	for seed := range uint64(4) {
		random, subject := rand.New(rand.NewPCG(seed, 0)), quickSubject(e)
		if seed == 0 {
			subject = newSubject(e)
		}
		for range 40 {
			source := sources[random.IntN(len(sources))]
			matches, err := filters[source].Matches(subject)
			got := strconv.FormatBool(matches)
			if err != nil {
				got = err.Error()
			}
			if deferred := errors.Is(err, ErrDeferred); deferred && (seed == 0 || source == `body.n == 1`) || !deferred && got != alone[source] {
				t.Errorf("seed %d: %s gives %s", seed, source, got)
			}
		}
		subject.Close()
	}
}

func TestCostlyFiltersSoonLeaveTheEventsBudgetToOthers(t *testing.T) {
	e := rulestest.Event(`{"list": [` + strings.Repeat("0,", 50) + `0]}`)
	modest, costly := compile(t, `body.list.all(x, x == 0)`), make([]*Filter, 20)
	for i := range costly {
		costly[i] = compile(t, `body.list.all(a, body.list.all(b, body.list.all(c, true)))`)
	}
	for event := range 20 {
		subject := quickSubject(e)
		for _, filter := range costly {
			if _, err := filter.Matches(subject); !errors.Is(err, ErrDeferred) {
				t.Fatalf("a costly filter gave %v", err)
			}
		}
		if matches, err := modest.Matches(subject); event >= 10 && (!matches || subject.meter.total > quickCost) {
			t.Errorf("event %d: the modest filter gave %v, and all together cost %d", event, err, subject.meter.total)
		}
		subject.Close()
	}
}
