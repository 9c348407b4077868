package mask

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

func TestURL(t *testing.T) {
	for rawURL, want := range map[string]string{
		"https://a.test:8443/@me/a%2Fb?x=1&flag&&to=a@b": "https://a.test:8443/@me/a%2Fb?x=1&flag&&to=a@b",
		"https://[::1]:80/a@b":                           "https://[::1]:80/a@b",
		"https://user:p@ss@a.test/x":                     "https://***@a.test/x",
		"https://user:pa/ss@a.test/x":                    "https://***@a.test/x",
		"https://key@a.test":                             "https://***@a.test",
		"user:pass@a.test/x":                             "***@a.test/x",
		"//u:p@a.test":                                   "//***@a.test",
		"https://h/in/abcdefghijklmnopqrstuvwx27/a?b=c":  "https://h/in/***/a?b=c",
		"https://h/in/orders":                            "https://h/in/orders",
		"/login?next=//a&access_token=t#id_token=t":      "/login?next=//a&access_token=***#***",
		"https://a.test?apiKey=k&sig=s&code=c&zip=1":     "https://a.test?apiKey=***&sig=***&code=***&zip=1",
		"https://a.test?X-Amz-Signature=s&token=":        "https://a.test?X-Amz-Signature=***&token=",
		"": "",
	} {
		if got := URL(rawURL); got != want || URL(got) != got {
			t.Errorf("URL(%q) = %q, want %q", rawURL, got, want)
		}
	}
}

func TestAppendHeaders(t *testing.T) {
	hidden := "Authorization proxy-authorization Cookie Set-Cookie X-Api-Key apikey X-Gitlab-Token X-Auth clientSecret X-Amz-Security-Token X-Password Cf-Access-Jwt-Assertion X_SESSION"
	shown := "Content-Type Idempotency-Key Ordering-Key I-Twilio-Idempotency-Token Stripe-Signature WWW-Authenticate X-Author X-Keyword User-Agent"
	for names, want := range map[string]string{hidden: Masked, shown: "value"} {
		for name := range strings.FieldsSeq(names) {
			if got := string(AppendHeaders(nil, header.Append(nil, name, "value"))); got != name+": "+want+"\r\n" {
				t.Errorf("got %q, want the value %q", got, want)
			}
		}
	}
}
