package httpclient

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v85/webhook"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/dataplane/signature"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestRequestByteForByte(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	w := newWorld(t, func(c *Config) { c.Now = func() time.Time { return now } })
	url, requests := w.recorder(emptyOK)
	w.name("hooks.test", "127.0.0.1")
	url = named(url, "hooks.test")

	a := w.attempt(target.Config{URL: url + "/hook?token=hunter2#part", Headers: block("x-layer: endpoint", "X-Late: endpoint")})
	const body = "{ \"u\": \"a\\/b\", \"e\": \"\\u00e9\" }\n"
	a.Request = event.Request{
		Method: []byte("PUT"), Path: []byte("/a%2Fb//c"), Query: []byte("u=a%2Fb&x=1&x=2&flag"), Body: []byte(body),
		Headers: block("X-Tag: a, b", "content-TYPE: text/plain; charset=utf-8", "X-Layer: 1", "X-Tag: c", "X-Layer: 2",
			`Cookie: a="hunter2"`, "X-Channel: original", "RETRYX-attempt: 9", "idempotency-key: theirs", "webhook-id: theirs", "Retryx-Other: kept"),
	}
	a.ChannelHeaders = block("X-CHANNEL: channel", "X-Layer: channel", "Retryx-Event-Id: forged")
	a.TransformHeaders = block("X-Late: transform", "retryx-signature: forged", "Host: forged", "Content-Length: 1", "Trailer: X")
	a.EventType, a.Number = "invoice.paid", 3
	result := w.expect(a, success)

	mac := hmac.New(sha256.New, []byte(testSecret))
	mac.Write([]byte("1800000000." + body))
	headers := string(block(
		"Host: "+strings.TrimPrefix(url, "http://"),
		"X-Tag: a, b", "content-TYPE: text/plain; charset=utf-8", "X-Tag: c", `Cookie: a="hunter2"`, "webhook-id: theirs", "Retryx-Other: kept",
		"X-CHANNEL: channel", "x-layer: endpoint", "X-Late: transform", "User-Agent: "+userAgent,
		"Retryx-Event-Id: evt_1", "Retryx-Delivery-Id: dlv_1", "Idempotency-Key: dlv_1", "Retryx-Attempt: 3", "Retryx-Timestamp: 1800000000",
		fmt.Sprintf("Retryx-Signature: t=1800000000,v1=%x", mac.Sum(nil)), "Retryx-Event-Type: invoice.paid",
		fmt.Sprint("Content-Length: ", len(body)),
	))
	want := "PUT /hook/a%2Fb//c?token=hunter2&u=a%2Fb&x=1&x=2&flag HTTP/1.1\r\n" + headers + crlf + body
	if got := receive(t, requests); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if want := strings.Replace(headers, `a="hunter2"`, "***", 1); string(result.SentHeaders) != want {
		t.Errorf("recorded\n%s\nwant\n%s", result.SentHeaders, want)
	}
	if result.URL != url+"/hook/a%2Fb//c?token=***&u=a%2Fb&x=1&x=2&flag" || !result.Start.Equal(now) || result.Status != http.StatusOK {
		t.Errorf("recorded %s at %v with %d", result.URL, result.Start, result.Status)
	}
}

func TestBodiesArriveWhole(t *testing.T) {
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	for _, body := range []string{
		"", "b=1+2&a=%7e&a=x&empty=", "--b\r\n\r\n\x25\x34\x92\x00\xff\r\n--b--\r\n", "\x1f\x8b\x08\x00",
		strings.Repeat("x", singleWriteBytes-400), strings.Repeat("x", singleWriteBytes), strings.Repeat("0123456789abcdef", 2<<20),
	} {
		a := w.attempt(target.Config{URL: url})
		a.Request.Body = []byte(body)
		w.expect(a, success)
		head, got, _ := strings.Cut(receive(t, requests), crlf+crlf)
		if got != body {
			t.Errorf("a body of %d bytes arrived altered, with %d", len(body), len(got))
		}
		expectText(t, head, []string{"POST / HTTP/1.1", fmt.Sprint("Content-Length: ", len(body))}, []string{"Content-Type"})
	}
	w.expectDials(1)
}

func TestHeaderOptions(t *testing.T) {
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	withUser := strings.Replace(url, "//", "//us%40er:hunter2%3A@", 1)
	original := block("Idempotency-Key: theirs", "Authorization: hunter2 theirs", "Retryx-Attempt: theirs", "Webhook-Id: theirs", "Stripe-Signature: theirs", "Acme-Event-Type: theirs")
	for name, c := range map[string]struct {
		config          target.Config
		present, absent []string
	}{
		"defaults": {target.Config{URL: url}, []string{"Authorization: hunter2 theirs", "Webhook-Id: theirs", "Stripe-Signature: theirs"}, []string{"Retryx-Event-Type", "Content-Length"}},
		"event id as key": {
			target.Config{URL: url, IdempotencyKey: hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_EVENT_ID},
			[]string{"Idempotency-Key: evt_1"}, []string{"Key: theirs"},
		},
		"no key": {
			target.Config{URL: url, IdempotencyKey: hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_OFF},
			[]string{"Idempotency-Key: theirs"}, []string{"Key: dlv_1"},
		},
		"prefix":           {target.Config{URL: url, HeaderPrefix: "Acme"}, []string{"Acme-Attempt: 1", "Acme-Signature: t=", "Retryx-Attempt: theirs"}, []string{"Acme-Event-Type", "Retryx-Signature"}},
		"second name":      {target.Config{URL: url, SignatureHeader: "stripe-signature"}, []string{"stripe-signature: t=", "Retryx-Signature: t="}, []string{"Signature: theirs"}},
		"standard":         {target.Config{URL: url, StandardWebhooksPrefix: "webhook"}, []string{"webhook-id: evt_1"}, []string{"Webhook-Id"}},
		"svix":             {target.Config{URL: url, StandardWebhooksPrefix: "svix"}, []string{"svix-id: evt_1", "svix-timestamp: ", "svix-signature: v1,", "Webhook-Id: theirs"}, nil},
		"user in the URL":  {target.Config{URL: withUser}, []string{"Authorization: Basic dXNAZXI6aHVudGVyMjo=\r\n"}, []string{"hunter2"}},
		"header over user": {target.Config{URL: withUser, Headers: block("authorization: custom")}, []string{"authorization: custom"}, []string{"Authorization"}},
	} {
		t.Run(name, func(t *testing.T) {
			a := w.attempt(c.config)
			a.Request = event.Request{Method: []byte("GET"), Headers: original}
			result := w.expect(a, success)
			expectText(t, receive(t, requests), c.present, c.absent)
			expectText(t, string(result.SentHeaders), nil, []string{"Basic"})
		})
	}
}

func TestOfficialLibrariesVerifyThroughRotation(t *testing.T) {
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	current, graceEnds := signature.GenerateSecret(), time.Now().Add(2*time.Minute)
	a := w.attempt(target.Config{
		URL: url, SignatureHeader: "Stripe-Signature", StandardWebhooksPrefix: "webhook",
		Secrets: []target.Secret{{Text: current}, {Text: testSecret, Expires: graceEnds}, {Text: "imported, and not in whsec form", Expires: graceEnds}},
	})
	a.Request.Body = []byte("binary \x00\xff\n")
	verify := func(valid map[string]bool) {
		t.Helper()
		w.expect(a, success)
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(receive(t, requests))))
		if err != nil {
			t.Fatal(err)
		}
		for secret, want := range valid {
			library, err := standardwebhooks.NewWebhook(secret)
			if err != nil {
				t.Fatal(err)
			}
			for verifier, err := range map[string]error{
				"Standard Webhooks":   library.Verify(a.Request.Body, request.Header),
				"Stripe":              stripe.ValidatePayload(a.Request.Body, request.Header.Get("Retryx-Signature"), secret),
				"Stripe, by its name": stripe.ValidatePayload(a.Request.Body, request.Header.Get("Stripe-Signature"), secret),
			} {
				if (err == nil) != want {
					t.Errorf("%s with %s: %v, want valid = %t", verifier, secret, err, want)
				}
			}
		}
	}
	verify(map[string]bool{current: true, testSecret: true, signature.GenerateSecret(): false})
	w.ahead.Store(int64(2 * time.Minute))
	verify(map[string]bool{current: true, testSecret: false})
}

func TestNothingInjectsIntoTheRequest(t *testing.T) {
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	for _, request := range []event.Request{
		{Method: []byte("GET / HTTP/1.1\r\nX:")}, {Method: []byte("CONNECT")},
		{Path: []byte("/%2e%2e/admin")}, {Path: []byte("@other.test/")},
		{Headers: []byte("A: hunter2\rB: 2\r\n")}, {Headers: []byte("A B: 1\r\n")}, {Headers: []byte("A: 1\r\n Content-Length: 0\r\n")},
	} {
		a := w.attempt(target.Config{URL: url})
		a.Request = request
		w.expect(a, classRequest)
	}
	w.expectDials(0)

	a := w.attempt(target.Config{URL: url})
	a.Request = event.Request{Path: []byte("/a b\r\n?#\xff"), Query: []byte("q=1 2\r\nX: 1#?"), Headers: []byte("A: 1\r\n\r\nB: 2\r\n")}
	a.EventType = "a\r\nX: 1"
	if result := w.expect(a, success); !utf8.ValidString(result.URL) {
		t.Errorf("recorded URL %q", result.URL)
	}
	expectText(t, receive(t, requests), []string{
		"POST /a%20b%0D%0A%3F%23\xff?q=1%202%0D%0AX:%201%23? HTTP/1.1\r\n", "A: 1\r\nB: 2\r\n", "Retryx-Event-Type: a  X: 1\r\n",
	}, nil)
}

func TestNewTargetNamesTheField(t *testing.T) {
	pki := newAuthority()
	certificate, key := pki.issue("client")
	_, otherKey := pki.issue("other")
	oauth2 := &target.OAuth2Config{TokenURL: "https://auth.test", ClientID: "id"}
	for field, configs := range map[string][]target.Config{
		"url": {{URL: "https://u:hunter2@a.test/a b"}, {URL: "https://a%3Ab:hunter2@a.test"}},
		"headers": {
			{Headers: block("retryx-EVENT-type: x")}, {Headers: block("Idempotency-Key: x")}, {Headers: block("Host: x")},
			{Headers: block("Webhook-Signature: x"), StandardWebhooksPrefix: "webhook"}, {Headers: block("X-Sig: x"), SignatureHeader: "x-sig"},
			{Headers: block("Authorization: hunter2"), OAuth2: oauth2},
		},
		"secret":                          {{Secrets: []target.Secret{{Text: "hunter2"}}}, {Secrets: []target.Secret{{Text: "hunter2 hunter2 hunter2"}}, StandardWebhooksPrefix: "svix"}},
		"header_prefix":                   {{HeaderPrefix: "a b"}},
		"standard_webhooks.header_prefix": {{StandardWebhooksPrefix: "other"}, {StandardWebhooksPrefix: "webhook", HeaderPrefix: "Webhook"}},
		"signature_header":                {{SignatureHeader: "a:"}, {SignatureHeader: "Content-Length"}, {SignatureHeader: "Retryx-Attempt"}, {SignatureHeader: "content-type"}},
		"response_limit_bytes":            {{ResponseLimit: -1}, {ResponseLimit: target.MaxResponseLimit + 1}},
		"oauth2":                          {{URL: "https://u:hunter2@a.test", OAuth2: oauth2}},
		"oauth2.token_url":                {{OAuth2: &target.OAuth2Config{}}, {OAuth2: &target.OAuth2Config{TokenURL: "https://u:hunter2@a.test"}}},
		"oauth2.client_id":                {{OAuth2: &target.OAuth2Config{TokenURL: "https://a.test"}}},
		"tls.client_certificate":          {{ClientKey: key}, {ClientCertificate: append(key, certificate...), ClientKey: key}, {URL: "http://a.test", ClientCertificate: certificate, ClientKey: key}},
		"tls.client_key":                  {{ClientCertificate: certificate}, {ClientCertificate: certificate, ClientKey: otherKey}},
		"tls.ca_certificates":             {{RootCAs: []byte("hunter2")}},
	} {
		for i, config := range configs {
			if config.URL == "" {
				config.URL = "https://a.test"
			}
			_, err := target.New(config)
			if problem, ok := errors.AsType[*target.FieldError](err); !ok || problem.Field != field || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s, case %d: %v", field, i, err)
			}
		}
	}
	if config := (target.Config{HeaderPrefix: "Acme"}); !config.Reserved("ACME-timestamp") || config.Reserved("Retryx-Timestamp") {
		t.Error("Reserved does not follow the prefix")
	}
}

func TestMessagesAreBoundedAndPrintable(t *testing.T) {
	got := printable("a\x1b[2J\r\n\xff\u202e" + strings.Repeat("é", maxMessageBytes))
	if len(got) > maxMessageBytes || !utf8.ValidString(got) || strings.ContainsAny(got, "\x1b\r\n\u202e") || !strings.HasSuffix(got, "é...") {
		t.Errorf("got %q", got)
	}
}
