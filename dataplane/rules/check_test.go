package rules

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
	"github.com/hookwheel/hookwheel/sched"
)

const identity = "function transform(e){return e}\n"

func manyVariables() string {
	var source strings.Builder
	for i := range 6000 {
		source.WriteString("$" + strconv.FormatInt(int64(i), 36) + ",")
	}
	return identity + "function f(){var " + source.String() + "w;" + strings.Repeat("_=>eval();", 3400) + "}"
}

func TestCostlyTransformsAreRefusedAndHarmNothing(t *testing.T) {
	engine := newEngine(t)
	for name, source := range map[string]string{
		"large patterns":  identity + strings.Repeat(`/\p{RGI_Emoji}/v;`, 800),
		"shared closures": manyVariables(),
	} {
		if err := CheckTransform(t.Context(), ids.ID{}, source); !errors.As(err, new(Failure)) || !strings.HasPrefix(err.Error(), "cannot be compiled: ") {
			t.Errorf("checking %s: %v", name, err)
		}
		// An earlier version may have stored it.
		if _, err := engine.Transform(t.Context(), sched.Owner{Endpoint: ids.ID{1}}, source, rulestest.Event("")); !errors.As(err, new(Failure)) {
			t.Errorf("running %s: %v", name, err)
		}
	}
	if err := CheckTransform(t.Context(), ids.ID{}, identity); err != nil {
		t.Errorf("afterwards: %v", err)
	}
}

func TestCostlyFiltersAreRefusedOutsideTheNode(t *testing.T) {
	for name, source := range map[string]string{
		"folded ranges":   `path.matches("(?i)` + strings.Repeat("[B-\U0001E942]", 500) + `")`,
		"large classes":   `true` + strings.Repeat(`||path.matches(r"^[\pL\pN\pM\pS]{490}$")`, 10),
		"types that grow": `size([1]` + strings.Repeat(".map(x,[[[[[[[[[[x]]]]]]]]]])", 50) + `) > 0`,
	} {
		var err error
		used := rulestest.Allocated(func() { err = CheckFilter(t.Context(), ids.ID{}, source) })
		if !errors.As(err, new(Failure)) || !strings.HasPrefix(err.Error(), "cannot be compiled: ") || used > 1<<20 {
			t.Errorf("%s: %v, after the node allocated %d bytes", name, err, used)
		}
	}
}

func TestOrdinaryRulesOfTheLargestSizeCompile(t *testing.T) {
	const clause = `body.items.exists(i, i.sku.matches("(?i)^ab-\\d+$") && i.count > 2) || `
	if err := CheckFilter(t.Context(), ids.ID{}, strings.Repeat(clause, (maxFilterBytes-5)/len(clause))+"false"); err != nil {
		t.Errorf("the filter: %v", err)
	}
	const statement = "if (event.body.kind === 'a') { event.body.list = event.body.list.map((x) => x.replace(/a+/g, `${x}`)) }\n"
	if err := CheckTransform(t.Context(), ids.ID{}, script(strings.Repeat(statement, (maxTransformBytes-64)/len(statement)))); err != nil {
		t.Errorf("the transform: %v", err)
	}
}

func TestTransformCannotChooseTrace(t *testing.T) {
	if got := outcome(t, newEngine(t), script(`event.method = "trace"`), rulestest.Event("")); got != `"trace" is not a method that can be delivered` {
		t.Errorf("got %s", got)
	}
}

func TestCheckingAFilterSaysWhatIsWrong(t *testing.T) {
	for source, want := range map[string]string{
		"type == 'a' &&\n  bodi.x == 1":    "line 2, column 3: undeclared reference to 'bodi'",
		strings.Repeat("[", 2000):          "line 1, column",
		"true" + strings.Repeat(" ", 4093): "may have at most 4096 bytes, not 4097",
	} {
		if err := CheckFilter(t.Context(), ids.ID{}, source); !errors.As(err, new(Failure)) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q: %v, want %s", source, err, want)
		}
	}
	if err := CheckFilter(t.Context(), ids.ID{}, `size([1]`+strings.Repeat(".map(x, {x: x})", 22)+`) > 0`); err != nil {
		t.Errorf("types that double: %v", err)
	}
}
