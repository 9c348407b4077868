package mask

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func usualSecrets(t testing.TB) *Secrets {
	secrets := NewSecrets()
	t.Cleanup(secrets.Release)
	secrets.AddURL("https://ann:hush@chat.test/services/T0/aBcD1234eFgH?sig=x%2By%2Fz%3D123&pin=42")
	secrets.AddCustomHeaders([]byte("X-Odd: v1 0123456789abcdef\r\nX-Debug: true\r\nContent-Type: application/json\r\nAuthorization: Basic Ym9iOnN3b3JkZmlzaA==\r\n"))
	secrets.AddOriginal([]byte("X-Api-Key: senders-key\r\nX-Request-Id: senders-id\r\n"), []byte("token=query-key&order=12345678"))
	secrets.AddAuthorization("aBcD1234eFgH")
	secrets.AddAuthorization("Bearer eyJhbGci.OiJIUzI1")
	secrets.AddTransform(WordsOf(`function transform(event) { event.body = {routing_key: "R0UT1NGK3Y", action: "trigger"}; return event }`))
	return secrets
}

func TestEchoesAreMasked(t *testing.T) {
	secrets := usualSecrets(t)
	for text, want := range map[string]string{
		"Cannot POST /services/T0/aBcD1234eFgH":           "Cannot POST /***",
		`{"path":"\/services\/T0\/aBcD1234eFgH"}`:         `{"path":"\/***"}`,
		"next=%2fservices%2FT0%2FaBcD1234eFgH&a=1":        "next=%2f***&a=1",
		"<b>&#x2F;services&#47;T0&#x2F;aBcD1234eFgH</b>":  "<b>&#x2F;***</b>",
		"no hook aBcD1234eFgH":                            "no hook ***",
		`sig=x%2By%2Fz%3D123 {"sig":"x+y/z=123"}`:         `sig=*** {"sig":"***"}`,
		`?pin=42 {"pin": ["42"], "answer": 42, "n": 421}`: `?pin=*** {"pin": ["***"], "answer": 42, "n": 421}`,
		`{"HTTP_X_DEBUG":"true","ok":true}`:               `{"HTTP_X_DEBUG":"***","ok":true}`,
		"bad key 0123456789abcdef":                        "bad key ***",
		"Basic Ym9iOnN3b3JkZmlzaA== is bob, swordfish":    "*** is bob, ***",
		"ann:hush, hush and hushed":                       "***, *** and hushed",
		"token eyJhbGci.OiJIUzI1 has expired":             "token *** has expired",
		"senders-key senders-id query-key 12345678":       "*** senders-id *** 12345678",
		"trigger R0UT1NGK3Y as application/json":          "trigger *** as application/json",
	} {
		if got := string(secrets.Mask([]byte(text))); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

var escapings = []func(string) string{
	func(text string) string { return text },
	url.QueryEscape, url.PathEscape, html.EscapeString,
	func(text string) string {
		quoted, _ := json.Marshal(text)
		return strings.ReplaceAll(string(quoted[1:len(quoted)-1]), "/", `\/`)
	},
}

// The standard library's encoders are the reference for what a recipient may do to a secret.
func TestASecretIsMaskedHoweverItIsEscapedOrCut(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune(`QWXZ0189/+=&<>"' :é😀`)
	for range 2000 {
		secret := "QWXZ"
		for range 4 + random.IntN(30) {
			secret += string(alphabet[random.IntN(len(alphabet))])
		}
		secret += "Z"
		echo := escapings[random.IntN(len(escapings))](escapings[random.IntN(len(escapings))](secret))
		secrets := NewSecrets()
		secrets.AddCustomHeaders([]byte("X-Token: " + secret))
		if got := string(secrets.Mask([]byte("a [" + echo + "] b"))); got != "a [***] b" {
			t.Fatalf("%q as %q became %q", secret, echo, got)
		}
		cut := echo[:minCredentialBytes+random.IntN(len(echo)-minCredentialBytes)]
		if got, checked := secrets.MaskResponse(Response{Body: []byte("a [" + cut), Truncated: true}, 1000); string(got.Body) != "a [***" || !checked {
			t.Fatalf("%q cut to %q became %q", secret, cut, got.Body)
		}
		secrets.Release()
	}
}

func TestASecretIsFoundAcrossWindows(t *testing.T) {
	before := strings.Repeat(" ", windowBytes-5)
	if got := string(usualSecrets(t).Mask([]byte(before + "aBcD%31234eFgH" + before + "aBcD1234eFgH"))); got != before+Masked+before+Masked {
		t.Errorf("got %q", strings.Fields(got))
	}
}

func compressed(text string) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = writer.Write([]byte(text)) // A buffer takes everything.
	_ = writer.Close()
	return buffer.Bytes()
}

func TestMaskResponse(t *testing.T) {
	const gzipped = "Content-Encoding: gzip\r\n"
	harmless, echo := compressed("all is well"), compressed("bad key aBcD1234eFgH, sorry")
	ordinary := compressed("no such services")
	for name, test := range map[string]struct {
		given, want Response
		unchecked   bool
	}{
		"headers": {
			given: Response{Headers: []byte("X-Debug: true\r\nX-Cached: true\r\nX-Seen: aBcD1234eFgH\r\n")},
			want:  Response{Headers: []byte("X-Debug: true\r\nX-Cached: true\r\nX-Seen: ***\r\n")}, unchecked: true,
		},
		"gzip with no echo":           {given: Response{[]byte(gzipped), harmless, false}, want: Response{[]byte(gzipped), harmless, false}},
		"gzip":                        {given: Response{[]byte(gzipped), echo, false}, want: Response{Body: []byte("bad key ***, sorry")}},
		"gzip that is cut":            {given: Response{[]byte(gzipped), echo[:len(echo)-3], true}, want: Response{nil, []byte("bad key ***, sorry"), true}},
		"gzip with an ordinary value": {given: Response{[]byte(gzipped), ordinary, false}, want: Response{[]byte(gzipped), ordinary, false}, unchecked: true},
		"another coding": {
			given: Response{Headers: []byte("Content-Encoding: br\r\n"), Body: []byte("opaque")},
			want:  Response{Headers: []byte("Content-Encoding: br\r\n"), Body: []byte("opaque")}, unchecked: true,
		},
	} {
		got, checked := usualSecrets(t).MaskResponse(test.given, 100)
		if !bytes.Equal(got.Headers, test.want.Headers) || !bytes.Equal(got.Body, test.want.Body) || got.Truncated != test.want.Truncated || checked == test.unchecked {
			t.Errorf("%s: got %q, %q, truncated %v, checked %v", name, got.Headers, got.Body, got.Truncated, checked)
		}
	}
}

func TestOnlyCredentialsAreMaskedInAStoredResponse(t *testing.T) {
	const token, uuid = "q7Rk2LmXw9ZpT4vBn8YcHs3D", "72d3162e-cc78-11e3-81ab-4c9367dc0958"
	job, endpoint, headers := (*Secrets).AddRequestTarget, (*Secrets).AddEndpointTarget, (*Secrets).AddCustomHeaders
	transform := func(s *Secrets, source []byte) { s.AddTransform(WordsOf(string(source))) }
	for _, test := range []struct {
		add               func(*Secrets, []byte)
		sent, body, wants string // An empty wants stands for body.
		forViewers        bool
	}{
		{job, "/v1/invoices/inv_12345678?limit=10", `{"id":"inv_12345678","invoices":[],"limit":10}`, "", false},
		{job, "/orders/" + uuid + "?after=" + token, uuid + " " + token, "", false},
		{job, "/orders?api_key=hush", "bad key hush", "bad key ***", true},
		{job, "/in/abcdefghijklmnopqrstuvwxyz", "abcdefghijklmnopqrstuvwxyz", "***", true},
		{endpoint, "/webhooks/x", "webhooks are off", "", false},
		{endpoint, "/webhooks/x", "all is well", "", true},
		{endpoint, "/order-notifications-v2", "no order-notifications-v2", "", false},
		{endpoint, "/services/T0/" + token, "Cannot POST /services/T0/" + token, "Cannot POST /***", true},
		{endpoint, "/services/T0/" + token, "services lacks " + token, "services lacks ***", false},
		{endpoint, "/hook?id=" + uuid, "no " + uuid, "no ***", true},
		{headers, "X-Env: production", "not in production", "", false},
		{headers, "X-Odd: v1 0123456789abcdef", "bad 0123456789abcdef", "bad ***", true},
		{headers, "X-Odd: Bearer password", "bad password", "bad ***", true},
		{headers, "X-Api-Key: production", "bad production", "bad ***", true},
		{transform, `f("` + token + `", "2030-01-01")`, token + " 2030-01-01", "*** 2030-01-01", false},
	} {
		secrets := NewSecrets()
		test.add(secrets, []byte(test.sent))
		got, checked := secrets.MaskResponse(Response{Body: []byte(test.body)}, 1000)
		if string(got.Body) != cmp.Or(test.wants, test.body) || checked != test.forViewers {
			t.Errorf("%s: %s became %s, checked %v", test.sent, test.body, got.Body, checked)
		}
		secrets.Release()
	}
}

func TestATransformsWordsAreFoundOnce(t *testing.T) {
	words := WordsOf(`f("R0UT1NGK3Y")`)
	if allocations := testing.AllocsPerRun(10, func() { words.all() }); allocations > 0 || len(words.all()) != 1 {
		t.Errorf("%v allocations for %q", allocations, words.all())
	}
}

func TestTooManySecretsLeaveAResponseUnchecked(t *testing.T) {
	secrets := usualSecrets(t)
	for i := range maxSecrets {
		secrets.AddAuthorization(fmt.Sprint("secret", i))
	}
	if _, checked := secrets.MaskResponse(Response{Body: []byte("anything")}, 100); checked {
		t.Error("the response counts as checked")
	}
}

func TestNoCredentialIsStoredHoweverManySecretsThereAre(t *testing.T) {
	const last = "the-last-credential"
	for name, test := range map[string]struct {
		fill    func(*Secrets, int)
		want    string
		checked bool
	}{
		"repeats":         {func(s *Secrets, _ int) { s.AddAuthorization("Bearer always-the-same") }, "got ***", true},
		"ordinary values": {func(s *Secrets, i int) { s.AddRequestTarget(fmt.Append(nil, "/orders", i)) }, "got ***", false},
		"credentials":     {func(s *Secrets, i int) { s.AddAuthorization(fmt.Sprint("secret", i)) }, Masked, false},
	} {
		secrets := NewSecrets()
		for i := range 2 * maxSecrets {
			test.fill(secrets, i)
		}
		secrets.AddAuthorization(last)
		got, checked := secrets.MaskResponse(Response{Headers: []byte("X-Echo: " + last + "\r\n"), Body: []byte("got " + last)}, 100)
		if string(got.Body) != test.want || string(got.Headers) != "X-Echo: ***\r\n" || checked != test.checked {
			t.Errorf("%s: got %q and %q, checked: %v", name, got.Headers, got.Body, checked)
		}
		if text := secrets.Mask([]byte("got " + last)); string(text) != test.want {
			t.Errorf("%s: a text is masked as %q", name, text)
		}
		secrets.Release()
	}
}

func FuzzMaskResponse(f *testing.F) {
	f.Add("/a/aBcD1234eFgH?x=%41", []byte(`\ud83d\ude00 &#x41; %2 /a/aBcD`))
	f.Fuzz(func(t *testing.T, secret string, body []byte) {
		secrets, given := NewSecrets(), bytes.Clone(body)
		defer secrets.Release()
		secrets.AddURL(secret)
		secrets.AddAuthorization(secret)
		if secrets.MaskResponse(Response{Headers: body, Body: body, Truncated: true}, 100); !bytes.Equal(body, given) {
			t.Errorf("the response was changed in place, to %q", body)
		}
	})
}

func BenchmarkMaskResponse(b *testing.B) {
	response := Response{
		Headers: []byte("Content-Type: application/json\r\nServer: nginx\r\nX-Request-Id: 72d3162e-cc78-11e3\r\n"),
		Body:    []byte(`{"received":true,"id":"72d3162e-cc78-11e3","time":"2030-01-01T00:00:00+00:00"}`),
	}
	headers, target := []byte("Authorization: Bearer 0123456789abcdef\r\n"), []byte("/services/T0/aBcD1234eFgH")
	b.ReportAllocs()
	for b.Loop() {
		secrets := NewSecrets()
		secrets.AddCustomHeaders(headers)
		secrets.AddEndpointTarget(target)
		secrets.MaskResponse(response, 4096)
		secrets.Release()
	}
}
