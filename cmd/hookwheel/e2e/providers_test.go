package e2e

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func macOf(newHash func() hash.Hash, secret, text string) []byte {
	mac := hmac.New(newHash, []byte(secret))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func gitHubSignature(secret, body string) string {
	return fmt.Sprintf("X-Hub-Signature-256: sha256=%x", macOf(sha256.New, secret, body))
}

func (n *node) wantAnswer(status int, part, target, body string, headers ...string) {
	n.t.Helper()
	if got, answer, err := n.post(target, []byte(body), headers...); got != status || !strings.Contains(string(answer), part) {
		n.t.Fatalf("got %d %q and %v, want %d with %q", got, answer, err, status, part)
	}
}

func (n *node) awaitRejections(channel string, count int) (listed []*hookwheelv1.Rejection) {
	n.t.Helper()
	eventually(n.t, func() error {
		if listed = decode(n, &hookwheelv1.ListRejectionsResponse{}, "channel rejections "+channel).GetRejections(); len(listed) != count {
			return fmt.Errorf("want %d rejections, have %v", count, listed)
		}
		return nil
	})
	return listed
}

func TestMendingAWrongSecret(t *testing.T) {
	const typo, secret = "hush-with-a-typo", "hush,the-real-one"
	n, to := startNode(t), listen(t, always(http.StatusOK))
	n.fails(1, "verification.provider: must be one of", "channel create hub --provider githib --secret", typo)
	ingestURL := n.channel("hub --provider github --secret-file", writeFile(t, typo+"\r\n"))
	n.ok("endpoint create out --channel hub --url", to.url)
	n.wantAnswer(http.StatusUnauthorized, "matches no secret", ingestURL+"/sub?a=1", "{}", gitHubSignature(secret, "{}"), "X-GitHub-Event: push", "Cookie: hush")
	n.wantAnswer(http.StatusUnauthorized, "X-Hub-Signature-256 is missing", ingestURL, "{}")
	rejected := n.awaitRejections("hub", 2)
	wantLines(t, n.ok("channel rejections hub"), `rej_\w+ \S+ 2 - missing_header .*`, `rej_\w+ \S+ 2 - wrong_secret .*`)
	first := decode(n, &hookwheelv1.ListRejectionsResponse{}, "channel rejections hub --limit 1")
	wantLines(t, n.ok("channel rejections hub --page-token="+first.GetNextPageToken()), rejected[1].GetId()+" .*")

	n.ok("channel create other")
	n.fails(1, "not found", "channel rejections hub --key", n.ok("key create confined --role operator --channel other"))
	n.fails(1, "has no verification", "channel accept-rejections other")
	n.fails(1, "not among the kept rejections", "channel accept-rejections hub --id rej_1")
	shown := n.ok("channel update hub --secret *** --secret", secret)
	wantLines(t, shown, `verification.secrets \*\*\*,\*\*\*`)
	wantLines(t, n.ok("channel accept-rejections hub --dry-run"), "accepted 1", "Still rejected: 1")
	wantLines(t, n.ok("channel accept-rejections hub --reason typo"), "accepted 1", "Still rejected: 1")
	wantLines(t, n.ok("channel accept-rejections hub --id", rejected[1].GetId()), "accepted 0", "skipped 1")
	if got := to.await(n.awaitRejections("hub", 2)[1].GetEvent(), 1); got.line != "POST /sub?a=1 HTTP/1.1" || got.header("Retryx-Event-Type") != "push" {
		t.Errorf("the recipient got %+v", got)
	}

	// An update that names no secret keeps both.
	settings := &hookwheelv1.Channel{Verification: &hookwheelv1.Verification{Provider: new("github")}}
	must(n.Client.Channels.UpdateChannel(t.Context(), &hookwheelv1.UpdateChannelRequest{Id: "hub", Channel: settings}))(t)
	n.send(ingestURL, "1", gitHubSignature(typo, "1"))
	n.send(ingestURL, "2", gitHubSignature(secret, "2"))

	audit := n.ok("audit list --json")
	if count := strings.Count(audit, "channel.accept_rejections"); count != 2 || !strings.Contains(audit, `"typo"`) {
		t.Errorf("the audit log has %d acceptances, want 2, one with its reason:\n%s", count, audit)
	}
	if all := shown + audit + n.ok("channel list --json") + n.ok("channel rejections hub --json") + n.Process().LogTail(); strings.Contains(all, "hush") {
		t.Errorf("a secret is shown in:\n%s", all)
	}
}

func TestRepeatedGitHubDelivery(t *testing.T) {
	const body, contentType = "payload=%7B%22a%22%3A+1%7D", "application/x-www-form-urlencoded; charset=utf-8"
	n, to := startNode(t), listen(t, always(http.StatusOK))
	ingestURL := n.channel("hub --provider github --secret s")
	n.ok("endpoint create out --channel hub --filter body.a==1 --url", to.url)
	deliver := func() string {
		return n.send(ingestURL, body, gitHubSignature("s", body), "X-GitHub-Delivery: 72d3162e", "Content-Type: "+contentType)
	}
	event, again := deliver(), deliver()
	for _, id := range []string{event, again} {
		if got := to.await(id, 1); got.body != body || got.header("Content-Type") != contentType {
			t.Errorf("the signed form arrived as %+v", got)
		}
	}
	n.wantEventsWithKey("72d3162e", again, event)

	n.ok("channel update hub --dedupe-header X-GitHub-Delivery")
	kept := deliver()
	if repeat := deliver(); repeat != kept {
		t.Errorf("with the channel's own dedupe the repeat became %s, want %s", repeat, kept)
	}
	n.wantEventsWithKey("72d3162e", kept, again, event)
}

// wantEventsWithKey checks that a search for a provider's id finds these events, newest first.
func (n *node) wantEventsWithKey(key string, want ...string) {
	n.t.Helper()
	for _, search := range []string{"event list --idempotency-key", "event list --channel hub --idempotency-key"} {
		var got []string
		for _, event := range decode(n, &hookwheelv1.ListEventsResponse{}, search, key).GetEvents() {
			if got = append(got, event.GetId()); event.GetIdempotencyKey() != key {
				n.t.Errorf("%s is shown with the key %q, want %q", event.GetId(), event.GetIdempotencyKey(), key)
			}
		}
		if !slices.Equal(got, want) {
			n.t.Errorf("%s %s found %v, want %v", search, key, got, want)
		}
	}
}

func TestSlackAppsThatShareAnEventID(t *testing.T) {
	n := startNode(t)
	ingestURL := n.channel("hub --provider slack --secret a --secret b")
	deliver := func(app string, age time.Duration) string {
		body, stamp := `{"api_app_id":"`+app+`","event_id":"Ev1"}`, fmt.Sprint(time.Now().Add(-age).Unix())
		signature := fmt.Sprintf("X-Slack-Signature: v0=%x", macOf(sha256.New, app, "v0:"+stamp+":"+body))
		n.wantAnswer(http.StatusOK, "", ingestURL, body, signature, "X-Slack-Request-Timestamp: "+stamp)
		return decode(n, &hookwheelv1.ListEventsResponse{}, "event list --channel hub").GetEvents()[0].GetId()
	}
	first, second := deliver("a", time.Minute), deliver("b", time.Minute)
	deliver("a", 0)
	n.wantEventsWithKey("Ev1", second, first)
	wantLines(t, n.ok("event get", first), `duplicate\w* 1`)
}

func TestProvidersThatNeedMoreThanASignature(t *testing.T) {
	n := startNode(t, "--public-url", "https://hooks.example.com")
	direct := func(public string) string { return n.DataURL() + must(url.Parse(public))(t).Path }
	type answer struct {
		StatusCode int
		Header     http.Header
	}
	answerTo := func(target string, body string, headers ...string) answer {
		request := must(http.NewRequest(http.MethodPost, target, strings.NewReader(body)))(t)
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		response, err := n.http.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return answer{response.StatusCode, response.Header}
	}

	// Twilio signs the public URL, and a proxy passes the request on over plain HTTP.
	public := n.channel("sms --provider twilio --secret auth-token")
	twilio := func(signedURL string) string {
		return "X-Twilio-Signature: " + base64.StdEncoding.EncodeToString(macOf(sha1.New, "auth-token", signedURL+"?x=%2FBodya bFrom+1"))
	}
	const form, formType = "From=%2B1&Body=a+b", "Content-Type: application/x-www-form-urlencoded; charset=utf-8"
	for _, signedURL := range []string{public, strings.Replace(public, ".com", ".com:443", 1)} {
		n.wantAnswer(http.StatusOK, "<Response/>", direct(public)+"?x=%2F", form, formType, twilio(signedURL))
	}
	n.wantAnswer(http.StatusUnauthorized, "public_url", direct(public)+"?x=%2F", form, formType, twilio(strings.Replace(public, "hooks", "sms", 1)))
	n.awaitRejections("sms", 1)
	n.ok("channel update sms --verification-public-url https://sms.example.com")
	wantLines(t, n.ok("channel accept-rejections sms"), "accepted 1")
	n.ok("verify --provider twilio --secret auth-token --body", form, "--header", twilio(public), "--url", public+"?x=%2F")

	publicKey, privateKey, _ := ed25519.GenerateKey(nil) // It cannot fail with the system's randomness.
	discord, stamp := direct(n.channel("chat --provider discord --secret", hex.EncodeToString(publicKey))), fmt.Sprint(time.Now().Unix())
	for _, body := range []string{`{"type":0}`, `{"type":1,"event":{"type":"ENTITLEMENT_CREATE"}}`} {
		got := answerTo(discord, body, "X-Signature-Timestamp", stamp, "X-Signature-Ed25519", hex.EncodeToString(ed25519.Sign(privateKey, []byte(stamp+body))))
		if got.StatusCode != http.StatusNoContent || got.Header.Get("Content-Type") == "" {
			t.Errorf("Discord's %s was answered %+v", body, got)
		}
	}
	if events := decode(n, &hookwheelv1.ListEventsResponse{}, "event list --channel chat").GetEvents(); len(events) != 1 {
		t.Errorf("a ping and an event were stored as %v", events)
	}

	n.wantAnswer(http.StatusOK, "a <b>", direct(n.channel("mail --provider microsoft-graph --secret s"))+"?validationToken=a+%3Cb%3E", "")
	basic := direct(n.channel("legacy --provider basic --secret ana:pass"))
	if got := answerTo(basic, ""); got.StatusCode != http.StatusUnauthorized || !strings.HasPrefix(got.Header.Get("WWW-Authenticate"), "Basic ") {
		t.Errorf("a request with no password was answered %+v", got)
	}
	n.send(strings.Replace(basic, "://", "://ana:pass@", 1), "{}")
}

func TestVerifyChecksAProvidersRequest(t *testing.T) {
	n := layOut(t, 1)[0]
	n.ok("verify --provider github --secret s --body {} --header", gitHubSignature("s", "{}"))
	n.fails(1, "matches no secret", "verify --provider github --secret t --body {} --header", gitHubSignature("s", "{}"))
	old := fmt.Sprintf("Stripe-Signature: t=1700000000,v1=%x", macOf(sha256.New, "whsec_s", "1700000000.{}"))
	n.fails(1, "--tolerance 0", "verify --provider stripe --secret whsec_s --body {} --header", old)
	n.ok("verify --provider stripe --secret whsec_s --body {} --tolerance 0 --header", old)
	n.fails(2, "needs --url", "verify --provider twilio --secret s --body {}")
}
