package rules_test

import (
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/rules"
)

func TestJudgeNamesTheAbsentField(t *testing.T) {
	engine := rules.New()
	defer engine.Close()
	event := rules.Event{MaxBodyBytes: 1 << 20, Request: event.Request{
		Method:  []byte("POST"),
		Headers: []byte("Content-Type: application/json\r\nAuthorization: hush\r\n"),
		Body:    []byte(`{"order": {"id": 1}, "customer": {}, "items": [{"n": 1}]}`),
	}}
	absent := func(field string) rules.Verdict { return rules.Verdict{Absent: true, Field: field} }
	for source, want := range map[string]rules.Verdict{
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
		subject := engine.NewSubject(ids.ID{}, event)
		got, err := rules.Judge(source, subject)
		matches, _ := engine.Matches(ids.ID{}, source, subject)
		if subject.Close(); err != nil || got != want || matches != want.Matches {
			t.Errorf("%s: got %+v, %v; want %+v", source, got, err, want)
		}
	}
}
