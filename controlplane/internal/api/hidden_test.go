package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func wantNoHush(t *testing.T, shown answer) {
	t.Helper()
	if strings.Contains(string(shown), "hush") || strings.Contains(string(shown), encoded("hush")) {
		t.Errorf("a secret shows in %s", shown)
	}
}

func TestAMaskCannotStandForOneOfTwoSecrets(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	channel := func(secrets string) string {
		return fmt.Sprintf(`{"name": "c", "verification": {"provider": "github", "secrets": [%s]}}`, secrets)
	}
	f.apply(channel(`"old"`), "", "")
	f.apply(channel(`"***", "new"`), "", "")
	before := f.configuration()
	const want = "verification.secrets[0]: *** could stand for any of the 2 stored secrets; give the real one"
	f.refused("invalid_argument: "+want, applyConfig, "%s", applyRequest(channel(`"***"`), "", ""))
	f.refused("invalid_argument: "+want, "ChannelService/UpdateChannel", `{"id": "c", "channel": %s}`, channel(`"***"`))
	f.apply(channel(`"***", "***"`), "", "")
	f.wantUntouched(before)
	f.apply(channel(`"new"`), "", "")
	f.expect(f.apply(channel(`"***"`), "", ""), "changes", "[]")
}

func TestAMaskInsideALongerValueIsNeverSaved(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.apply(`{"name": "c", "labels": {"pin": "hush", "url": "hush"}, "headers": {"Authorization": "Bearer hush"},
		"verification": {"provider": "basic", "secrets": ["ann:hush"]}}`, "", `"secret_fields": ["channels[0].labels.pin", "channels[0].labels.url"],`)
	before := f.configuration()
	for _, edit := range []string{
		`"headers": {"Authorization": "Bearer ***"}`, `"verification": {"provider": "basic", "secrets": ["bob:***"]}`, `"labels": {"pin": "***2"}`,
		`"labels": {"url": "***/2"}`, `"headers": {"authorization": "***2"}`, `"headers": {"X-New": "Bearer ***"}`,
	} {
		f.refused("invalid_argument: only if it stands alone", "ChannelService/UpdateChannel", `{"id": "c", "channel": {%s}}`, edit)
	}
	f.wantUntouched(before)
}

func TestStarsThatCannotBeAMaskAreSaved(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	channel := func(secrets string) string {
		return fmt.Sprintf(`{"name": "c", "headers": {"X-Note": "a***b"}, "verification": {"provider": "github", "secrets": [%s]}}`, secrets)
	}
	f.refused("invalid_argument: none is stored here", applyConfig, "%s", applyRequest(channel(`"***"`), "", ""))
	for _, secrets := range []string{`"o***ld"`, `"***", "n***ew"`, `"n***ew"`} {
		f.apply(channel(secrets), "", "")
	}
	f.expect(f.ok("ChannelService/GetChannel", `{"id": "c"}`), "channel.headers.X-Note", "a***b")
}

func TestApplyingAnExportUndoesNoResume(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.apply("", endpointJSON("e", `"paused": true, "disabled": true,`), "")
	exported := f.ok("ConfigService/ExportConfig", `{}`)
	f.ok("EndpointService/UpdateEndpoint", `{"id": "e", "endpoint": {"paused": false, "disabled": false}}`)
	f.expect(f.ok(applyConfig, "%s", exported), "changes", "[]", "unchanged", "1")
}

func TestMarkedFieldsAreHiddenEverywhereAndSurviveUpdates(t *testing.T) {
	f := newHistoryFixture(t)
	calls := make(chan string, 2) // The first attempt and the retry.
	receiver := f.receiver(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		calls <- fmt.Sprint(r.URL.Path, " ", r.Header.Get("X-One"), " ", r.Header.Get("X-Two"))
	})
	f.apply(`{"name": "c", "headers": {"x-one": "hush"}}`,
		fmt.Sprintf(`{"name": "e", "channels": ["c"], "url": %q, "headers": {"X-Two": "hush", "X-Team": "red"}}`, receiver+"/hush"),
		`"secret_fields": ["channels[0].headers.x-one", "endpoints[0].url", "endpoints[0].headers.X-Two"],`)

	before := f.configuration()
	channel, endpoint := f.ok("ChannelService/GetChannel", `{"id": "c"}`), f.ok("EndpointService/GetEndpoint", `{"id": "e"}`)
	f.expect(endpoint, "endpoint.url", "***", "endpoint.headers.X-Team", "red")
	shown := before + channel + endpoint +
		f.ok("ChannelService/UpdateChannel", `{"id": "c", "channel": %s}`, channel.at("channel")) +
		f.ok("EndpointService/UpdateEndpoint", `{"id": "e", "endpoint": %s}`, endpoint.at("endpoint"))
	f.wantUntouched(before)

	f.submit("/v1/channels/c/events", "1")
	listed := f.until("deliveries.0.status_reason", "STATUS_REASON_BACKOFF", "DeliveryService/ListDeliveries", `{}`)
	if got := <-calls; got != "/hush hush hush" {
		t.Errorf("the recipient got %q", got)
	}
	id := listed.text("deliveries.0.id")
	attempt := f.ok("DeliveryService/GetAttempt", `{"delivery": %q}`, id)
	f.expect(listed, "deliveries.0.attempts.0.url", receiver)
	f.expect(attempt, "attempt.url", receiver)
	wantNoHush(t, shown+listed+attempt+f.ok("DeliveryService/GetDelivery", `{"id": %q}`, id))
	f.expect(f.ok("DeliveryService/RetryDelivery", `{"id": %q}`, id), "delivery.attempts.0.url", receiver)

	f.ok("EndpointService/UpdateEndpoint", `{"id": "e", "clear": ["headers"], "endpoint": {}}`)
	f.refused("invalid_argument: none is stored here", "EndpointService/UpdateEndpoint", `{"id": "e", "endpoint": {"headers": {"X-Two": "***"}}}`)

	// Past attempts outlive the marks, and the objects.
	wantStillHidden := func() {
		wantNoHush(t, f.ok("DeliveryService/GetAttempt", `{"delivery": %q, "number": 1}`, id)+f.ok("DeliveryService/ListDeliveries", `{}`))
	}
	f.ok("EndpointService/PauseEndpoint", `{"id": "e"}`)
	f.apply(`{"name": "c", "headers": {"x-one": "hush"}}`, fmt.Sprintf(`{"name": "e", "url": %q}`, receiver), `"secret_fields": ["channels[0].headers.x-one"],`)
	wantStillHidden()
	f.ok("EndpointService/DeleteEndpoint", `{"id": "e"}`)
	f.ok("ChannelService/DeleteChannel", `{"id": "c"}`)
	wantStillHidden()
}

func TestRejectionsHideATokenInAnyHeader(t *testing.T) {
	f := newHistoryFixture(t)
	const settings = `{"name": "c", "verification": {"provider": "token", "header": %q, "secrets": ["hush"]}}`
	ingestURL := f.ok("ChannelService/CreateChannel", `{"channel": `+settings+`}`, "X-Typo").text("channel.ingest_url")
	reject := func(header http.Header, reason string) answer {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, f.data.url+strings.TrimPrefix(ingestURL, publicURL), nil)
		must(t, err)
		request.Header = header
		response, err := f.http.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		return f.until("rejections.0.reason", reason, "ChannelService/ListRejections", `{"channel": "c"}`)
	}
	missing := reject(http.Header{"X-Hook": {"hush"}}, "REJECTION_REASON_MISSING_HEADER")
	reject(http.Header{"X-Hook": {"hush"}, "X-Typo": {"other"}, "X-Team": {"red"}}, "REJECTION_REASON_WRONG_SECRET")
	f.ok("ChannelService/UpdateChannel", `{"id": "c", "channel": `+settings+`}`, "x-hook")
	mended := f.ok("ChannelService/ListRejections", `{"channel": "c"}`)
	wantNoHush(t, missing+mended)
	if !strings.Contains(string(missing), "X-Hook") || !strings.Contains(string(mended), encoded("red")) {
		t.Errorf("too much is hidden in %s or %s", missing, mended)
	}
}
