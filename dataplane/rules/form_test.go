package rules

import (
	"net/url"
	"testing"
)

func TestFiltersSeeTheJSONInAPayloadField(t *testing.T) {
	engine := newEngine(t)
	wrapped := func(text string) string { return "payload=" + url.QueryEscape(text) }
	for body, source := range map[string]string{
		wrapped(`{"action": "a&b", "id": 9007199254740993}`): `body.action == "a&b" && body.id == 9007199254740993 && body.payload.contains('"action"')`,
		wrapped(` { } `):             `body.payload == " { } "`,
		wrapped(`{"payload": 1}`):    `body.payload == 1`,
		wrapped(`{"a": 1`):           `!has(body.a) && body.payload == '{"a": 1'`,
		wrapped(`{"a": 1}`) + "&b=2": `!has(body.a) && body.b == "2"`,
		wrapped(`[1]`):               `body.payload == "[1]"`,
	} {
		if got := verdict(engine, source, eventOf(body, asForm)); got != "true" {
			t.Errorf("%s on %s: %s", source, body, got)
		}
	}
}
