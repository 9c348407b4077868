package mask

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func fields(lines ...string) []*hookwheelv1.Header {
	return header.ToFields([]byte(strings.Join(lines, "\r\n")))
}

func wantFields(t *testing.T, got []*hookwheelv1.Header, want ...string) {
	t.Helper()
	if lines := strings.Split(strings.TrimSpace(string(header.FromFields(got))), "\r\n"); !slices.Equal(lines, want) {
		t.Errorf("\n got %q\nwant %q", lines, want)
	}
}

func endpointOf(t *testing.T, text string) *hookwheelv1.Endpoint {
	t.Helper()
	endpoint := new(hookwheelv1.Endpoint)
	if err := prototext.Unmarshal([]byte(text), endpoint); err != nil {
		t.Fatal(err)
	}
	return endpoint
}

const storedEndpoint = `url: "https://u:p@a.test/hush?key=1&x=2" headers {key: "X-Odd" value: "1"} headers {key: "X-Token" value: "2"}
	oauth2 {token_url: "https://b.test/" client_secret: "3"} transform: "4" filter: "headers.x == '5'"`

func TestSettingsAreMaskedByRoleAndRestored(t *testing.T) {
	for trusted, want := range map[bool]string{
		true: `url: "https://***@a.test/hush?key=***&x=2" headers {key: "X-Odd" value: "1"} headers {key: "X-Token" value: "***"}
			oauth2 {token_url: "https://b.test/" client_secret: "***"} transform: "4" filter: "headers.x == '5'"`,
		false: `url: "https://a.test/***" headers {key: "X-Odd" value: "***"} headers {key: "X-Token" value: "***"}
			oauth2 {token_url: "https://b.test/" client_secret: "***"} transform: "***" filter: "***"`,
	} {
		shown, stored := endpointOf(t, storedEndpoint), endpointOf(t, storedEndpoint)
		(&Reader{Trusted: trusted}).Mask(&hookwheelv1.ListEndpointsResponse{Endpoints: []*hookwheelv1.Endpoint{shown}})
		if !proto.Equal(shown, endpointOf(t, want)) {
			t.Errorf("trusted %v: shown as %v", trusted, shown)
		}
		if refusal := Restore(shown, stored); refusal != nil || !proto.Equal(shown, stored) {
			t.Errorf("trusted %v: restored as %v, %v", trusted, shown, refusal)
		}
	}
}

func TestAMaskThatStandsForNothingIsRefused(t *testing.T) {
	for settings, field := range map[string]string{
		`url: "https://other.test/***"`:                "url",
		`url: "https://a.test/***/more"`:               "url",
		`headers {key: "X-New" value: "***"}`:          "headers[X-New]",
		`headers {key: "X-Token" value: "Bearer ***"}`: "headers[X-Token]",
		`oauth2 {client_secret: "***2"}`:               "oauth2.client_secret",
		`url: "https://a.test/?key=new***"`:            "url",
		`url: "https://a.test/#***"`:                   "url",
		`tls {client_key: "***"}`:                      "tls.client_key",
		`oauth2 {token_url: "https://b.test/***"}`:     "oauth2.token_url",
	} {
		if refusal := Restore(endpointOf(t, settings), endpointOf(t, storedEndpoint)); refusal == nil || refusal.Field != field {
			t.Errorf("%s: %v", settings, refusal)
		}
	}
}

func TestViewersSeeOnlyOriginsInErrors(t *testing.T) {
	for text, want := range map[string]string{
		"answered 500 Internal Server Error":                                    "answered 500 Internal Server Error",
		"answered 302 Found, and it was not followed; Location: /a b/hush":      "answered 302 Found, and it was not followed; Location: ***",
		"redirected to //b.test/hush: the limit is 3 redirects":                 "redirected to //b.test: the limit is 3 redirects",
		"after a redirect to https://b.test:8443/a:hush?x: answered 500":        "after a redirect to https://b.test:8443: answered 500",
		"getting an OAuth2 token from https://***@b.test/hush: answered 401":    "getting an OAuth2 token from https://b.test: answered 401",
		`Post "http://u:hush@[::1]:3000/hush": EOF, then HTTP://b.test?hush=1,`: `Post "http://[::1]:3000": EOF, then HTTP://b.test,`,
	} {
		attempt := &hookwheelv1.Attempt{Error: text, Url: "https://***@a.test/hush"}
		if new(Reader).Mask(attempt); attempt.Error != want || attempt.Url != "https://a.test" {
			t.Errorf("%s\n got %v\nwant %s", text, attempt, want)
		}
	}
}

func TestViewersSeeNoSecretInABody(t *testing.T) {
	const slack = "X-Slack-Signature: v0=1"
	for _, test := range []struct{ header, body, want string }{
		{"", ` {"value":[{"clientState":"a\"b"},{"id":"x","client\u0053tate" : "hush-1"}],"copy":"hush-1","validationTokens":["jwt"]}`,
			` {"value":[{"clientState":"***"},{"id":"x","client\u0053tate" : "***"}],"copy":"***","validationTokens":["***"]}`},
		{slack, "\n" + `{"token":"hush","event":{"token":"word"}}`, "\n" + `{"token":"***","event":{"token":"word"}}`},
		{slack, "token=hush&text=hi&response_url=https%3A%2F%2Fa.test%2Fb", "token=***&text=hi&response_url=***"},
		{slack, "payload=%7B%22token%22%3A%22hush%22%2C%22a%22%3A1%7D", "payload=%7B%22token%22%3A%22***%22%2C%22a%22%3A1%7D"},
		{slack, `{"bot_access_token":"a","event":{"bot_access_token":"b"}}`, `{"bot_access_token":"***","event":{"bot_access_token":"***"}}`},
		{slack, `payload={"response_urls":[{"response_url":"a"},+{"id":"b","response_url":"c"}]}`, `payload={"response_urls":[{"response_url":"***"},+{"id":"b","response_url":"***"}]}`},
		{"X-Signature-Ed25519: 1", `{"type":2,"token":"hush"}`, `{"type":2,"token":"***"}`},
		{"X-Zm-Signature: 1", `{"download_token":"hush"}`, `{"download_token":"***"}`},
		{"", `{"url":"https:\/\/a.test\/in\/abcdefghijklmnopqrstuvwxyz"}`, `{"url":"https:\/\/a.test\/in\/***"}`},
		{"", `key=the+channels+secret`, `key=***`},
		{"", `{"token":"word","clientState":"open","value":[1]}`, `{"token":"word","clientState":"open","value":[1]}`},
	} {
		for trusted, want := range map[bool]string{false: test.want, true: test.body} {
			request := &hookwheelv1.Payload{Headers: fields(test.header), Body: []byte(test.body)}
			reader := Reader{Trusted: trusted, Channel: Channel{Verification: &hookwheelv1.Verification{Secrets: []string{"the channels secret"}}}}
			if reader.Mask(request); string(request.Body) != want {
				t.Errorf("trusted %v:\n got %s\nwant %s", trusted, request.Body, want)
			}
		}
	}
}

func TestEveryRoleSeesNoCredentialThatIsKnownByItsName(t *testing.T) {
	request := &hookwheelv1.Payload{
		Query:   "u=a%2Fb&api_key=hush&flag",
		Headers: fields("X-Tag: a", "authorization: hush", "X-Original-URI: /in/abcdefghijklmnopqrstuvwxyz/a?token=hush"),
	}
	details := &hookwheelv1.AttemptDetails{ResponseHeaders: fields("Set-Cookie: id=hush", "Location: https://u:hush@a.test/?next=1&code=hush")}
	reader := Reader{Trusted: true}
	reader.Mask(request)
	reader.Mask(details)
	if request.Query != "u=a%2Fb&api_key=***&flag" {
		t.Errorf("query = %s", request.Query)
	}
	wantFields(t, request.Headers, "X-Tag: a", "authorization: ***", "X-Original-URI: /in/***/a?token=***")
	wantFields(t, details.ResponseHeaders, "Set-Cookie: ***", "Location: https://***@a.test/?next=1&code=***")
}

func TestViewersSeeOnlyTheNamesOfCustomHeaders(t *testing.T) {
	reader := Reader{
		Delivery: &hookwheelv1.Delivery{Id: "dlv_1", Event: "evt_1"},
		Event:    &hookwheelv1.Payload{Headers: fields("X-Kept: 1", "X-Replaced: 2", "X-Hook: hush")},
		Channel:  Channel{TokenHeaders: []string{"x-hook"}},
	}
	details := &hookwheelv1.AttemptDetails{
		RequestHeaders: fields("Host: a.test", "X-Kept: 1", "X-Hook: hush", "X-Replaced: hush", "X-Odd-Signature: hush",
			"Acme-Event-Id: evt_1", "Idempotency-Key: dlv_1", "Acme-Attempt: 1"),
		ResponseHeaders: fields("Location: https://b.test/new-place", "Link: <https://b.test/hush>; rel=next", "Server: nginx"),
		ResponseBody:    []byte("moved to /new-place"),
	}
	reader.Mask(details)
	wantFields(t, details.RequestHeaders, "Host: a.test", "X-Kept: 1", "X-Hook: ***", "X-Replaced: ***", "X-Odd-Signature: ***",
		"Acme-Event-Id: evt_1", "Idempotency-Key: dlv_1", "Acme-Attempt: 1")
	wantFields(t, details.ResponseHeaders, "Location: https://b.test", "Link: <https://b.test>; rel=next", "Server: nginx")
	if string(details.ResponseBody) != "moved to /***" {
		t.Errorf("body = %s", details.ResponseBody)
	}
}

func TestAnUncheckedResponseIsHiddenFromViewers(t *testing.T) {
	for trusted, want := range map[bool]string{false: Masked, true: "hush"} {
		details := &hookwheelv1.AttemptDetails{ResponseHeaders: fields("Content-Type: message/http", "X-Seen: hush"), ResponseBody: []byte("hush"), ResponseUnchecked: true}
		(&Reader{Trusted: trusted, Event: new(hookwheelv1.Payload)}).Mask(details)
		if wantFields(t, details.ResponseHeaders, "Content-Type: message/http", "X-Seen: "+want); string(details.ResponseBody) != want {
			t.Errorf("trusted %v: body = %s", trusted, details.ResponseBody)
		}
	}
}
