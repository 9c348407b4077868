package filter

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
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

func TestFiltersShareOneParseButNotTheirLimits(t *testing.T) {
	cheap := compile(t, `body.n == 1 && body.text.startsWith("a")`)
	subject := newSubject(rulestest.Event(rulestest.Gzipped(`{"text": "`+strings.Repeat("a", 1<<20)+`", "n": 1, "zeros": [`+strings.Repeat("0,", 1<<20)+`0]}`), rulestest.AsGzip))
	defer subject.Close()
	if _, err := compile(t, `size(body.zeros) > 0`).Matches(subject); err == nil {
		t.Fatal("the runaway filter ended well")
	}
	match := func() {
		if matches, err := cheap.Matches(subject); !matches || err != nil {
			t.Fatalf("after a runaway filter: %t, %v", matches, err)
		}
	}
	match()
	if used := rulestest.Allocated(match); used > 16<<10 {
		t.Errorf("one more filter allocated %d bytes", used)
	}
}

func TestAnEventsFiltersHaveALimitTogetherThatCheapOnesNeverReach(t *testing.T) {
	subject := newSubject(rulestest.Event(`{"short": "` + strings.Repeat("a", 60_000) + `", "long": "` + strings.Repeat("a", 1<<20) + `"}`))
	defer subject.Close()
	passes := func(source string) (count int, last error) {
		filter := compile(t, source)
		for range 2000 {
			var matches bool
			if matches, last = filter.Matches(subject); matches {
				count++
			}
		}
		return count, last
	}
	// Each of the costly ones takes 1 MiB less its own 64 KiB, out of 64 MiB.
	const cheap, costly = `!body.short.contains("b")`, `!body.long.contains("b")`
	for i, c := range []struct {
		source string
		want   int
	}{{cheap, 2000}, {costly, 68}, {cheap, 2000}} {
		if count, err := passes(c.source); count != c.want || err != nil && !strings.Contains(err.Error(), "filters together exceeded") {
			t.Errorf("round %d: %d passed, want %d; the last gave %v", i, count, c.want, err)
		}
	}
}

func TestWhatFiltersLeaveParsedIsBounded(t *testing.T) {
	list := "[" + strings.Repeat("0,", keptMembers/2) + "0]"
	subject := newSubject(rulestest.Event(`{"a": ` + list + `, "b": ` + list + `, "n": 1}`))
	defer subject.Close()
	for _, source := range []string{`body.a[0] == 0`, `body.b[0] == 0`, `body.n == 1`} {
		if matches, err := compile(t, source).Matches(subject); !matches {
			t.Fatalf("%s: %v", source, err)
		}
	}
	if kept := subject.document.members; kept > keptMembers {
		t.Errorf("%d members are kept", kept)
	}
}
