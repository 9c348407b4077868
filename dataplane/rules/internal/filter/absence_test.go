package filter

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
)

func TestJudgeNamesTheAbsentField(t *testing.T) {
	event := view.Event{MaxBodyBytes: 1 << 20, Request: event.Request{
		Method:  []byte("POST"),
		Headers: []byte("Content-Type: application/json\r\nAuthorization: hush\r\n"),
		Body:    []byte(`{"order": {"id": 1}, "customer": {}, "items": [{"n": 1}]}`),
	}}
	absent := func(field string) Verdict { return Verdict{Absent: true, Field: field} }
	for source, want := range map[string]Verdict{
		`body.order.id == 1`:                            {Matches: true},
		`body.missing == 1 || body.order.id == 1`:       {Matches: true},
		`body.order.id == 2`:                            {},
		`has(body.missing) && body.missing == 1`:        {},
		`body.missing != 1`:                             absent("body.missing"),
		`body.plan.name == "pro"`:                       absent("body.plan"),
		`has(body.plan.name)`:                           absent("body.plan"),
		`body.order.id == 1 && body.customer.id == 1`:   absent("body.customer.id"),
		`body.items[3].n == 1`:                          absent("body.items[3]"),
		`body.items[0]["a: b"] == 1`:                    absent(`body.items[0]["a: b"]`),
		`headers["x-env"] == "prod"`:                    absent(`headers["x-env"]`),
		`query.tenant == "a"`:                           absent("query.tenant"),
		`body.items.all(item, item.id < body.order.id)`: absent("item.id"),
		// The name of this key is a credential.
		`body.order[headers["authorization"]] == 1`: absent(""),
	} {
		subject := newSubject(event)
		got, err := Judge(source, subject)
		matches, _ := compile(t, source).Matches(subject)
		if subject.Close(); err != nil || got != want || matches != want.Matches {
			t.Errorf("%s: got %+v, %v; want %+v", source, got, err, want)
		}
	}
}

func TestJudgeReportsWhatCannotBeEvaluated(t *testing.T) {
	subject := newSubject(rulestest.Event(`{"n": 1}`))
	defer subject.Close()
	for source, want := range map[string]string{`bodi.n == 1`: "line 1, column 1", `body.n`: "it gave a value of type int", `body.n > "a"`: "a field has a type"} {
		if got, err := Judge(source, subject); got != (Verdict{}) || err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: %+v, %v; want %s", source, got, err, want)
		}
	}
}
