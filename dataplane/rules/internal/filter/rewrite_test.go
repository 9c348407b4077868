package filter

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
)

// generator makes random bodies and filters from so few names and values that they often match.
type generator struct{ *rand.Rand }

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

// value returns text that is both JSON and CEL.
func (g generator) value(depth int) string {
	switch kind := g.IntN(4); {
	case depth > 0 && kind == 0:
		return "[" + g.value(depth-1) + ", " + g.value(depth-1) + "]"
	case depth > 0 && kind == 1:
		return g.object(depth - 1)
	}
	return g.oneOf("0", "1", "-2", "1.5", "true", "false", "null", `""`, `"a"`, `"ab"`, `"\u00e9\n"`)
}

func (g generator) object(depth int) string {
	return fmt.Sprintf(`{"a": %s, %q: %s}`, g.value(depth), g.oneOf("b", "c"), g.value(depth))
}

func (g generator) field(root string) string {
	return root + g.oneOf(".a", ".a", ".b", `["c"]`) + g.oneOf("", "", "", ".a", "[1]")
}

func (g generator) condition(root string, depth int) string {
	if depth > 0 {
		left, right := g.condition(root, depth-1), g.condition(root, depth-1)
		return "(" + g.oneOf(left+" && "+right, left+" || "+right, "!("+left+")", left+" ? "+right+" : true",
			"["+root+", "+root+"]."+g.oneOf("all", "exists", "exists_one")+"(x, "+g.condition("x", depth-1)+")") + ")"
	}
	field, other := g.field(root), g.oneOf(g.field(root), "dyn("+g.value(1)+")")
	return g.oneOf(field+" == "+other, field+" != "+other, field+" < "+other, field+" in ["+other+"]", other+" in "+field,
		"has("+root+".b)", "size("+field+") > 1", field+".startsWith('a')", field+".matches('b$')", field+" + "+other+" != "+other,
		"{'k': "+field+"}.k == "+other, "["+field+"].map(y, [y]).filter(y, y[0] == "+other+") == []")
}

// The payments and the lazy parsing must not change what a filter means.
func TestFiltersAgreeWithPlainCEL(t *testing.T) {
	plain, err := cel.NewEnv(cel.Variable("body", cel.DynType), cel.CrossTypeNumericComparisons(true))
	if err != nil {
		t.Fatal(err)
	}
	program := func(source string) cel.Program {
		tree, issues := plain.Compile(source)
		if issues.Err() != nil {
			t.Fatal(issues.Err())
		}
		compiled, err := plain.Program(tree)
		if err != nil {
			t.Fatal(err)
		}
		return compiled
	}
	g, bodies := generator{rand.New(rand.NewPCG(1, 0))}, map[string]ref.Val{}
	for range 30 {
		text := g.object(2)
		if bodies[text], _, err = program(text).Eval(cel.NoVars()); err != nil {
			t.Fatal(err)
		}
	}
	results := map[string]int{}
	for range 300 {
		source := g.condition("body", g.IntN(3))
		filter, reference := compile(t, source), program(source)
		for text, body := range bodies {
			subject := newSubject(rulestest.Event(text))
			got, err := filter.evaluate(subject)
			subject.Close()
			want, _, wantErr := reference.Eval(map[string]any{"body": body})
			if (err != nil) != (wantErr != nil) || got != (want == types.True) {
				t.Fatalf("%s on %s: got %t, %v; want %v", source, text, got, err, want)
			}
			results[fmt.Sprint(got, err == nil)]++
		}
	}
	if len(results) != 3 || slices.Min(slices.Collect(maps.Values(results))) < 500 {
		t.Errorf("true, false and errors are not all common: %v", results)
	}
}
