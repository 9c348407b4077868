package rules

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/filter"
)

const (
	asJSON = "Content-Type: application/json"
	asForm = "Content-Type: application/x-www-form-urlencoded"
	asGzip = "Content-Encoding: gzip"
)

func newEngine(t testing.TB) *Engine {
	engine := New()
	t.Cleanup(engine.Close)
	return engine
}

func eventOf(body string, headers ...string) Event {
	var block []byte
	for _, line := range headers {
		block = append(block, line+"\r\n"...)
	}
	return Event{Type: "invoice.paid", MaxBodyBytes: 32 << 20, Request: event.Request{
		Method: []byte("POST"), Path: []byte("/a%2Fb"), Query: []byte("z=1+2&tag=a&tag=b&odd=%"), Headers: block, Body: []byte(body),
	}}
}

func compressed[W io.WriteCloser](open func(io.Writer) W, text string) string {
	var out bytes.Buffer
	writer := open(&out)
	_, _ = io.WriteString(writer, text) // A buffer takes everything.
	writer.Close()
	return out.String()
}

func gzipped(text string) string { return compressed(gzip.NewWriter, text) }

// bomb inflates to 1 GiB, as a gzip stream may have many members.
func bomb() string { return strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 1024) }

// verdict is "true", "false" or the error.
func verdict(engine *Engine, source string, e Event) string {
	subject := engine.NewSubject(ids.ID{}, e)
	defer subject.Close()
	matches, err := engine.Matches(ids.ID{}, source, subject)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(matches)
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestFilterVerdicts(t *testing.T) {
	engine := newEngine(t)
	invoice := eventOf(` {"id": 9007199254740993, "u": 18446744073709551615, "huge": 123456789012345678901234567890, "total": 12.5, "n": 3,
		"none": null, "ok": true, "twice": 1, "twice": 2, "n\u0061me": "Zo\u00eb", "type": "inner", "a": {"x": [1, {"y": 2}]}, "b": {"x": [1, {"y": 2}]},
		"lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 5}, {"n": 0}], "empty": []}`, asJSON, "X-Tag: a", "x-tag: b")
	const multipart = "--b\r\nContent-Disposition: form-data; name=to\r\n\r\nann\r\n--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\n\xff\r\n--b--\r\n"
	limited := eventOf(gzipped(`{"a": 1, "b": "0123456789"}`), asGzip)
	limited.MaxBodyBytes = 20
	for _, c := range []struct {
		event Event
		want  map[string]string
	}{
		{invoice, map[string]string{
			`type == "invoice.paid" && type.startsWith("invoice.") && body.type == "inner" && type(body.n) == int`:    "true",
			`method == "POST" && path == "/a%2Fb" && query.z == "1 2" && query.tag == ["a", "b"] && query.odd == "%"`: "true",
			`headers["x-tag"] == "a, b" && !("X-Tag" in headers)`:                                                     "true",
			`body.id == 9007199254740993 && string(body.id) == "9007199254740993"`:                                    "true",
			`body.id == 9007199254740992`:                                                                                                             "false",
			`body.id > 9007199254740992 && body.id in [9007199254740993]`:                                                                             "true",
			`body.u == 18446744073709551615u && body.huge == "123456789012345678901234567890"`:                                                        "true",
			`body.total > 12 && body.n < 3.5 && body.n == 3.0 && body.none == null && body.ok && body.twice == 2`:                                     "true",
			`body.name == "Zoë" && body.name.matches("(?i)^ZO") && body.name.contains("o") && size(body.name) == 3`:                                   "true",
			`body.a == body.b && body.a.x != body.lines && body.a == {"x": [1, {"y": 2}]} && 1 in body.a.x && body.a.x[1] in body.b.x`:                "true",
			`body.lines.exists(type, type.sku == "b") && size(body.lines.filter(l, l.n > 0)) == 2 && body.lines.map(l, l.n) == [1, 5, 0]`:             "true",
			`body.lines.exists_one(l, l.n == 5) && body.empty.all(x, false) && body.a.all(key, key == "x") && size(body.a.x + body.b.x) == 4`:         "true",
			`(body.ok ? body.a : body.b).x[0] == 1 && body[body.lines[0].sku].x[0] == 1 && timestamp("2030-01-01T05:00:00Z").getHours("+01:00") == 6`: "true",
			`body.missing == 1`:             "false",
			`body.missing != 1`:             "false",
			`body.none.deeper == 1`:         "false",
			`body.lines[7].n == 1`:          "false",
			`size(body.missing) > 0`:        "false",
			`body.lines.all(l, l.sku > "")`: "false",
			`headers["x-none"] == "a"`:      "false",
			`!has(body.missing) && has(body.a.x) && (body.missing == 1 || body.ok)`: "true",
			`body.name > 5`:   "a field has a type that",
			`body.n / 0 == 1`: "division by zero",
			`body.name`:       "it gave a value of type string",
		}},
		{eventOf("a=1&b=x+y%21&b=z", asForm), map[string]string{`body.a == "1" && body.b == ["x y!", "z"]`: "true", `body.c == ""`: "false"}},
		{eventOf("\uFEFF"+`{"a": 1}`, asForm), map[string]string{`body.a == 1`: "true"}},
		{eventOf(multipart, "Content-Type: multipart/form-data; boundary=b"), map[string]string{`body == {"to": "ann"}`: "true"}},
		{eventOf(multipart[:60], "Content-Type: multipart/form-data; boundary=b"), map[string]string{`body.to == "ann"`: "the body is not a valid multipart"}},
		{eventOf(strings.Repeat("a&", 20_000), asForm), map[string]string{`body.a == ""`: "the form has more than"}},
		{eventOf("\x89PNG\x00\xff"), map[string]string{
			`body.a == 1`: "the body is neither JSON nor a form", `has(body.a)`: "the body is neither", `method == "POST" || body.a == 1`: "true",
		}},
		{eventOf(""), map[string]string{`body.a == 1`: "false", `body == null`: "true"}},
		{eventOf("42", asJSON), map[string]string{`body == 42`: "true"}},
		{eventOf(`{"a": 1, "b": [1,`), map[string]string{`body.a == 1`: "the body is not valid JSON"}},
		{eventOf(`{"a": 1} {}`), map[string]string{`body.a == 1`: "the body is not valid JSON"}},
		{eventOf(`{"a": 1, "b": ` + strings.Repeat("[", 1<<20)), map[string]string{`body.a == 1`: "the body is not valid JSON"}},
		{eventOf(gzipped(`{"a": 1}`), asGzip), map[string]string{`body.a == 1`: "true"}},
		{eventOf(gzipped(`{"b": "`+strings.Repeat("x", 1<<20)+`", "a": 1}`), asGzip), map[string]string{`body.a == 1`: "true"}},
		{eventOf(compressed(zlib.NewWriter, "a=1"), asForm, "Content-Encoding: deflate"), map[string]string{`body.a == "1"`: "true"}},
		{eventOf(`{"a": 1, "plain": true}`, asGzip), map[string]string{`body.a == 1`: "the body is not valid gzip"}},
		{eventOf("x", "Content-Encoding: br"), map[string]string{`body.a == 1`: `the body's Content-Encoding is "br"`}},
		{limited, map[string]string{`body.a == 1`: "the body inflates to more than the limit of 20 bytes"}},
	} {
		for source, want := range c.want {
			if got := verdict(engine, source, c.event); !strings.HasPrefix(got, want) {
				t.Errorf("%s on %.30q: %s, want %s", source, c.event.Request.Body, got, want)
			}
		}
	}
}

func TestFilterErrorsGiveLineAndColumn(t *testing.T) {
	for source, want := range map[string]string{
		"type == 'a' &&\n  bodi.x == 1":          "line 2, column 3: undeclared reference to 'bodi'",
		"type == 'a' &&\n  body.x = 1":           "line 2, column 10: Syntax error",
		"type == 5":                              "line 1, column 6: found no matching overload",
		"headers['X-A'] == ''":                   `line 1, column 9: headers have lower-case names: write "x-a"`,
		"path + 'x'":                             "line 1, column 1: must give true or false",
		"path.matches('(')":                      "line 1, column 14: error parsing regexp",
		"path.matches(body.p)":                   "line 1, column 18: the pattern of matches must be a string",
		"path.matches('(abcdefghijkl){1000}')":   "line 1, column 14: the patterns repeat too much",
		" ":                                      "line 1, column",
		strings.Repeat("[", 2000):                "line 1, column",
		"true" + strings.Repeat(" ", 4093):       "may have at most 4096 bytes, not 4097",
		"google.protobuf.BoolValue{value: true}": "line 1, column 26: a filter cannot make messages",
	} {
		if err := CheckFilter(t.Context(), ids.ID{}, source); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q: %v, want %s", source, err, want)
		}
	}
}

func TestRunawayFiltersEndWithinTheirLimit(t *testing.T) {
	engine := newEngine(t)
	e := eventOf(`{"text": "` + strings.Repeat("a", 1<<20) + `", "list": [` + strings.Repeat("0,", 5000) + `0], "zeros": [` + strings.Repeat("0,", 1<<20) + `0]}`)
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
		if used := allocated(func() { got = verdict(engine, source, e) }); got != "it exceeded the cost limit" || used > mostAllocated {
			t.Errorf("%s: %s, after allocating %d bytes", name, got, used)
		}
	}
	if err := CheckFilter(t.Context(), ids.ID{}, `size([1]`+strings.Repeat(".map(x, {x: x})", 22)+`) > 0`); err != nil {
		t.Errorf("types that double: %v", err)
	}
	if got := verdict(engine, `body.list.all(x, x >= 0 && x < 5) && !body.text.contains("b")`, e); got != "true" {
		t.Errorf("a long list within the limit: %s", got)
	}
}

func TestGzipBombTakesNoMemory(t *testing.T) {
	engine, e := newEngine(t), eventOf(bomb(), asGzip)
	var got string
	if used := allocated(func() { got = verdict(engine, `body.a == 1`, e) }); !strings.Contains(got, "inflates to more") || used > 16<<20 {
		t.Errorf("%s, after allocating %d bytes", got, used)
	}
}

func TestFiltersShareOneParseButNotTheirLimits(t *testing.T) {
	engine, endpoint := newEngine(t), ids.ID{1}
	subject := engine.NewSubject(ids.ID{}, eventOf(gzipped(`{"text": "`+strings.Repeat("a", 1<<20)+`", "n": 1, "zeros": [`+strings.Repeat("0,", 1<<20)+`0]}`), asGzip))
	defer subject.Close()
	if _, err := engine.Matches(endpoint, `size(body.zeros) > 0`, subject); err == nil {
		t.Fatal("the runaway filter ended well")
	}
	match := func() {
		if matches, err := engine.Matches(endpoint, `body.n == 1 && body.text.startsWith("a")`, subject); !matches || err != nil {
			t.Fatalf("after a runaway filter: %t, %v", matches, err)
		}
	}
	match()
	if used := allocated(match); used > 16<<10 {
		t.Errorf("one more filter allocated %d bytes", used)
	}
}

func TestAnEventsFiltersHaveALimitTogetherThatCheapOnesNeverReach(t *testing.T) {
	engine := newEngine(t)
	subject := engine.NewSubject(ids.ID{}, eventOf(`{"short": "`+strings.Repeat("a", 60_000)+`", "long": "`+strings.Repeat("a", 1<<20)+`"}`))
	defer subject.Close()
	passes := func(source string) (count int, last error) {
		for range 2000 {
			var matches bool
			if matches, last = engine.Matches(ids.ID{1}, source, subject); matches {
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

func TestAProjectsHeavyEventsHoldUpNoLightOneAndTakeTurnsWithOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine, heavy := &Engine{heavy: filter.NewGate(1)}, eventOf(gzipped(strings.Repeat(" ", 1<<20)), asGzip)
		entered, leave := make(chan byte, 5), make(chan struct{})
		for _, project := range []byte("aaaab") {
			go func() {
				subject := engine.NewSubject(ids.ID{project}, heavy)
				defer subject.Close()
				if _, err := engine.Matches(ids.ID{}, `body == null`, subject); err != nil {
					t.Error(err)
				}
				entered <- project
				<-leave
			}()
			synctest.Wait()
		}
		if got := verdict(engine, `body.a == 1`, eventOf(gzipped(`{"a": 1}`), asGzip)); got != "true" || len(entered) != 1 {
			t.Errorf("a light event: %s, with %d heavy ones under way", got, len(entered))
		}
		var order []byte
		for range cap(entered) {
			order = append(order, <-entered)
			leave <- struct{}{}
		}
		if string(order) != "abaaa" {
			t.Errorf("the projects went in the order %s", order)
		}
	})
}

// push is about 8 KiB of JSON, shaped like an event from GitHub.
func push() Event {
	var repository strings.Builder
	for n := range 80 {
		fmt.Fprintf(&repository, `"field_%d_url":"https://api.example.com/repos/acme/widgets/some/long/path/to/resource/number/%d",`, n, n)
	}
	return eventOf(`{"action":"opened","repository":{`+repository.String()+`"name":"widgets"},"sender":{"id":1}}`, asJSON)
}

func BenchmarkFilter(b *testing.B) {
	engine, e := newEngine(b), push()
	for b.Loop() {
		subject := engine.NewSubject(ids.ID{}, e)
		if matches, err := engine.Matches(ids.ID{1}, `body.action == "opened" && body.repository.name == "widgets"`, subject); !matches {
			b.Fatal(err)
		}
		subject.Close()
	}
}
