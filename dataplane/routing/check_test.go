package routing

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// verdicts maps JSON fields to the field that is refused, or to "" if they are
// valid. The word hush marks a secret.
type verdicts map[string]string

func (v verdicts) sendError(t *testing.T, check func(fields string) error) {
	t.Helper()
	for fields, want := range v {
		err := check(fields)
		bad, ok := errors.AsType[*FieldError](err)
		switch {
		case want == "" && err == nil:
		case !ok || bad.Field != want:
			t.Errorf("%.120s: got %v, want an error about %q", fields, err, want)
		case strings.Contains(err.Error(), "hush") || len(err.Error()) > 300 || !isPlainText(err.Error()):
			t.Errorf("%.120s: the error is not fit to show: %q", fields, err)
		}
	}
}

// long puts a text of n bytes in place of %s.
func long(format string, n int) string { return fmt.Sprintf(format, strings.Repeat("x", n)) }

// many puts n entries in place of %s, each with its number in place of %d.
func many(format, entry string, n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(entry, i)
	}
	return fmt.Sprintf(format, strings.Join(entries, ","))
}

func TestNamesAndLabelsOfEveryKind(t *testing.T) {
	project := projectSource(t, "")
	for kind, check := range map[ids.Kind]func(string) error{
		ids.Project:  func(fields string) error { return CheckProject(projectSource(t, fields)) },
		ids.Channel:  func(fields string) error { return CheckChannel(channelSource(t, theChannel, fields), project) },
		ids.Endpoint: func(fields string) error { return CheckEndpoint(endpointSource(t, theEndpoint, fields), project) },
		ids.Key:      func(fields string) error { return CheckKey(keySource(t, fields)) },
	} {
		verdicts{
			`"name": "Aa0-._~"`:                          "",
			`"name": "` + string(kind) + `mine"`:         "",
			`"name": "` + kind.Format(numbered(9)) + `"`: "name",
			long(`"name": "%s"`, 128):                    "",
			long(`"name": "%s"`, 129):                    "name",
			`"name": ""`:                                 "name",
			`"name": "a/b"`:                              "name",
			`"name": "é"`:                                "name",
			`"name": "a\u001b[2J"`:                       "name",
			`"name": ".."`:                               "name",
			`"labels": {"example.com/team": "Zürich 2", "empty": ""}`: "",
			`"labels": {"": "x"}`:                    "labels",
			`"labels": {"a=b": "x"}`:                 "labels",
			`"labels": {"team": "a\nb"}`:             "labels.team",
			long(`"labels": {"team": "%s"}`, 1025):   "labels.team",
			many(`"labels": {%s}`, `"k%d": "v"`, 64): "",
			many(`"labels": {%s}`, `"k%d": "v"`, 65): "labels",
		}.sendError(t, check)
	}
}

func TestCheckProject(t *testing.T) {
	verdicts{
		`"egress": {"allow_http": true, "allow_networks": ["10.0.0.0/8"], "allow_hosts": ["*.svc.test"], "proxy_url": "http://proxy.test:3128"}`: "",

		`"egress": {"allow_networks": ["10.0.0.0/33"]}`:             "egress.allow_networks",
		`"egress": {"allow_hosts": ["a b"]}`:                        "egress.allow_hosts",
		many(`"egress": {"allow_hosts": [%s]}`, `"h%d.test"`, 1001): "egress.allow_hosts",
		`"egress": {"proxy_url": "ftp://me:hush@proxy.test"}`:       "egress.proxy_url",
		`"header_prefix": "X-Acme"`:                                 "",
		`"header_prefix": "X-Acme-"`:                                "header_prefix",
		`"header_prefix": "a\r\nb"`:                                 "header_prefix",
		long(`"header_prefix": "%s"`, 65):                           "header_prefix",
		`"payload_retention": "1s", "history_retention": "1s"`:      "",
		`"payload_retention": "0s"`:                                 "payload_retention",
		`"payload_retention": "315576000000s"`:                      "payload_retention",
		`"history_retention": "-1s"`:                                "history_retention",
		`"history_retention": "86400s"`:                             "history_retention",
		`"payload_retention": "60s", "history_retention": "59s"`:    "history_retention",
		`"retry": {"max_attempts": 0}`:                              "retry.max_attempts",
	}.sendError(t, func(fields string) error { return CheckProject(projectSource(t, fields)) })

	verdicts{"hush": "secret"}.sendError(t, func(text string) error {
		source := projectSource(t, "")
		source.Secrets[0].Text = text
		return CheckProject(source)
	})
}

func TestCheckKey(t *testing.T) {
	channels := `"channels": ["` + ids.Channel.Format(numbered(theChannel)) + `"]`
	verdicts{
		channels:                                "",
		channels + `, "role": "ROLE_ADMIN"`:     "channels",
		`"channels": ["by-name"]`:               "channels[0]",
		`"role": "ROLE_UNSPECIFIED"`:            "role",
		`"role": 17`:                            "role",
		`"expire_time": "2040-01-01T00:00:00Z"`: "",
		`"expire_time": "0001-01-01T00:00:00Z"`: "expire_time",
	}.sendError(t, func(fields string) error { return CheckKey(keySource(t, fields)) })
}

func TestCustomHeadersOfChannelsAndEndpoints(t *testing.T) {
	project := projectSource(t, `"header_prefix": "Acme"`)
	headers := verdicts{
		`"headers": {"Authorization": "Bearer hush", "Retryx-Attempt": "", "Acme-Team": "a"}`: "",

		`"headers": {"Authorization: Bearer hush": ""}`: "headers",
		`"headers": {"X-Token": "hush\r\nX-Other: b"}`:  "headers.X-Token",
		`"headers": {"X-Tag": "a", "x-tag": "b"}`:       "headers.x-tag",
		`"headers": {"content-LENGTH": "1"}`:            "headers.content-LENGTH",
		`"headers": {"Host": "a.test"}`:                 "headers.Host",
		long(`"headers": {"%s": "a"}`, 129):             "headers",
		long(`"headers": {"X-Big": "%s"}`, 32<<10):      "headers",
		many(`"headers": {%s}`, `"X-%d": "v"`, 65):      "headers",
	}
	for _, name := range strings.Fields("Acme-Event-Id Acme-Delivery-Id Acme-Attempt Acme-Timestamp Acme-Signature Acme-Event-Type Idempotency-Key") {
		for _, spelling := range []string{name, strings.ToLower(name), strings.ToUpper(name)} {
			headers[`"headers": {"`+spelling+`": "hush"}`] = "headers." + spelling
		}
	}
	headers.sendError(t, func(fields string) error { return CheckChannel(channelSource(t, theChannel, fields), project) })
	headers.sendError(t, func(fields string) error { return CheckEndpoint(endpointSource(t, theEndpoint, fields), project) })
}

func TestCheckChannel(t *testing.T) {
	verdicts{
		`"partition": 65536`:                                "partition",
		`"max_body_bytes": 33554432`:                        "",
		`"max_body_bytes": 33554433`:                        "max_body_bytes",
		`"max_body_bytes": 0`:                               "max_body_bytes",
		`"methods": ["POST", "GET, PUT"]`:                   "methods[1]",
		`"forward_headers": ["X-Trace", "AUTHORIZATION"]`:   "forward_headers[1]",
		`"forward_headers": ["cookie"]`:                     "forward_headers[0]",
		`"forward_headers": ["Proxy-Authorization"]`:        "forward_headers[0]",
		`"forward_headers": ["idempotency-key"]`:            "forward_headers[0]",
		`"forward_headers": ["retryx-signature"]`:           "forward_headers[0]",
		`"forward_headers": [""]`:                           "forward_headers[0]",
		`"response": {"status_code": 302}`:                  "response.status_code",
		`"response": {"status_code": 204, "body": "ok"}`:    "response.body",
		long(`"response": {"body": "%s"}`, 16<<10+1):        "response.body",
		`"response": {"content_type": "xml"}`:               "response.content_type",
		`"response": {"content_type": "text/xml;\r\n a=b"}`: "response.content_type",
		`"dedupe": {"header": "Idempotency-Key"}`:           "",
		`"dedupe": {"disabled": true}`:                      "",
		`"dedupe": {"header": ""}`:                          "dedupe.header",
		`"dedupe": {"header": "Connection"}`:                "dedupe.header",
		`"dedupe": {"header": "authorization"}`:             "dedupe.header",
		`"dedupe": {"field": "data..id"}`:                   "dedupe.field",
		`"dedupe": {"field": "", "disabled": true}`:         "dedupe.field",
		long(`"dedupe": {"field": "%s"}`, 257):              "dedupe.field",
		`"retry": {"schedule": ["1s", "86401s"]}`:           "retry.schedule[1]",
	}.sendError(t, func(fields string) error {
		return CheckChannel(channelSource(t, theChannel, fields), projectSource(t, ""))
	})
}

func checkEndpoint(t *testing.T) func(string) error {
	return func(fields string) error {
		return CheckEndpoint(endpointSource(t, theEndpoint, fields), projectSource(t, ""))
	}
}

func TestCheckEndpointRequest(t *testing.T) {
	const oauth2 = `"oauth2": {"token_url": "https://auth.test/token", "client_id": "me", "client_secret": "hush"`
	verdicts{
		`"url": "https://me:hush@a.test/x?y=z"`:          "",
		`"url": ""`:                                      "url",
		`"url": "ftp://me:hush@a.test"`:                  "url",
		`"url": "https://me:hush@a.test:port/%zz"`:       "url",
		`"secret": "hush"`:                               "secret",
		`"secret": ""`:                                   "secret",
		long(`"secret": "%s"`, 16):                       "",
		long(`"secret": "hush%s"`, 253):                  "secret",
		`"idempotency_key_mode": 9`:                      "idempotency_key_mode",
		`"signature_header": "Stripe-Signature"`:         "",
		`"signature_header": "X-Key: hush"`:              "signature_header",
		`"signature_header": "retryx-attempt"`:           "signature_header",
		`"standard_webhooks": {"header_prefix": "acme"}`: "standard_webhooks.header_prefix",
		`"response_limit_bytes": 65536`:                  "",
		`"response_limit_bytes": 65537`:                  "response_limit_bytes",

		`"headers": {"Idempotency-Key": "a"}, "idempotency_key_mode": "IDEMPOTENCY_KEY_MODE_OFF"`:      "",
		`"headers": {"X-SIG": "a"}, "signature_header": "X-Sig"`:                                       "headers.X-SIG",
		`"headers": {"Webhook-Id": "a"}, "standard_webhooks": {"enabled": false}`:                      "",
		`"headers": {"Webhook-Id": "a"}, "standard_webhooks": {"enabled": true}`:                       "headers.Webhook-Id",
		`"headers": {"Svix-Id": "a"}, "standard_webhooks": {"enabled": true, "header_prefix": "svix"}`: "headers.Svix-Id",

		oauth2 + `, "scopes": ["a:read"], "audience": "api"}`: "",
		oauth2 + `, "scopes": ["a b"]}`:                       "oauth2.scopes[0]",
		oauth2 + `}, "headers": {"authorization": "hush"}`:    "headers.authorization",
		oauth2 + `}, "url": "https://me:hush@a.test"`:         "oauth2",
		`"oauth2": {}`: "oauth2.token_url",
		`"oauth2": {"token_url": "hush", "client_id": "me"}`:                           "oauth2.token_url",
		`"oauth2": {"token_url": "https://auth.test"}`:                                 "oauth2.client_id",
		long(`"oauth2": {"token_url": "https://a.test", "client_secret": "%s"}`, 4097): "oauth2.client_secret",

		`"tls": {}`:                                     "",
		`"tls": {"client_key": "hush"}`:                 "tls.client_certificate",
		`"tls": {"ca_certificates": "hush"}`:            "tls.ca_certificates",
		long(`"tls": {"client_key": "hush%s"}`, 64<<10): "tls.client_key",
	}.sendError(t, checkEndpoint(t))
}

func TestStandardWebhooksNeedsItsFormOfSecret(t *testing.T) {
	verdicts{`"standard_webhooks": {"enabled": true}`: "secret", "": ""}.sendError(t, func(fields string) error {
		source := endpointSource(t, theEndpoint, fields)
		source.Secrets[0].Text = "hush-hush-hush-hush"
		return CheckEndpoint(source, projectSource(t, ""))
	})
}

func TestCheckEndpointFlow(t *testing.T) {
	verdicts{
		`"channels": ["by-name"]`:                                          "channels[0]",
		`"failover": "` + ids.Endpoint.Format(numbered(9)) + `"`:           "",
		`"failover": "` + ids.Endpoint.Format(numbered(theEndpoint)) + `"`: "failover",

		`"timeout": "1s"`:                     "",
		`"timeout": "30s"`:                    "",
		`"timeout": "0s"`:                     "timeout",
		`"timeout": "30.001s"`:                "timeout",
		`"max_concurrency": -1`:               "max_concurrency",
		`"max_concurrency": 10001`:            "max_concurrency",
		`"rate_limit_per_second": 0.5`:        "",
		`"rate_limit_per_second": -1`:         "rate_limit_per_second",
		`"rate_limit_per_second": "NaN"`:      "rate_limit_per_second",
		`"rate_limit_per_second": "Infinity"`: "rate_limit_per_second",
		`"delivery_interval_ms": -1`:          "delivery_interval_ms",
		`"delivery_interval_ms": 86400001`:    "delivery_interval_ms",
		`"partition": 70000`:                  "partition",

		`"ordering": 9`: "ordering",
		`"ordering": "ORDERING_FIFO", "ordering_key": {"field": "id"}`:           "ordering_key",
		`"ordering": "ORDERING_FIFO_PER_KEY", "ordering_key": {"field": "id."}`:  "ordering_key.field",
		`"ordering": "ORDERING_FIFO_PER_KEY", "ordering_key": {"header": "a b"}`: "ordering_key.header",

		`"health": {"down_failures": 1, "down_duration": "0s"}`:  "",
		`"health": {"degraded_failures": 0}`:                     "health.degraded_failures",
		`"health": {"degraded_failures": 4, "down_failures": 2}`: "health.degraded_failures",
		`"health": {"down_failures": -1}`:                        "health.down_failures",
		`"health": {"down_duration": "-1s"}`:                     "health.down_duration",
		`"health": {"reminder_interval": "0s"}`:                  "health.reminder_interval",

		`"event_types": ["orders/create", "Push Hook", "invoice.*"]`: "",
		`"event_types": ["a", "invoice*"]`:                           "event_types[1]",
		`"event_types": ["*"]`:                                       "event_types[0]",
		`"event_types": ["a.*.b"]`:                                   "event_types[0]",
		`"event_types": [".*"]`:                                      "event_types[0]",
		`"event_types": [""]`:                                        "event_types[0]",
		`"event_types": [" push"]`:                                   "event_types[0]",
		long(`"event_types": ["%s"]`, 129):                           "event_types[0]",
		many(`"event_types": [%s]`, `"t%d"`, 1001):                   "event_types",

		`"retry": {"keeps_trying": {"attempts": -1}}`: "",
		`"retry": {"preset": 9}`:                      "retry.preset",
		`"retry": {"max_attempts": 101}`:              "retry.max_attempts",
		`"retry": {"initial_delay": "-1s"}`:           "retry.initial_delay",
		`"retry": {"stop_statuses": [200]}`:           "retry.stop_statuses[0]",
	}.sendError(t, checkEndpoint(t))
}
