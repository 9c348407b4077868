package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// hostile would clear a terminal, set its title and reverse its text.
const hostile = "\x1b[2J\x1b]0;x\a\u009b\u202e\x7f\r"

func wantHarmless(t *testing.T, text string) {
	t.Helper()
	if strings.ContainsAny(text, "\x1b\a\u009b\u202e\x7f") {
		t.Errorf("the output has control characters: %q", text)
	}
}

func TestReadingEventsAndDeliveries(t *testing.T) {
	n := startNode(t)
	ingestURL := n.channel("in")
	n.ok("endpoint create good --channel in --url", listen(t, always(http.StatusOK)).url)
	n.ok("endpoint create bad --channel in --retry-schedule 10ms --response-limit-bytes 8 --url", listen(t, func(request *arrival) string {
		return answer(http.StatusInternalServerError, "try "+request.header("Retryx-Attempt")+"\nof many", "X-Request-Id: r1")
	}).url)
	event := n.send(ingestURL+"/sub?q=1", "the body", "X-Mine: 1", "Authorization: Bearer hidden")
	n.awaitCount(2, "--channel in --status succeeded,dead")

	wantLines(t, n.ok("event list --channel in --status partial --since 2h"), "ID CREATED CHANNEL TYPE STATUS BYTES", event+` \S+ in - partial 8`)
	if none := n.fails(0, "Nothing found", "event list --until 2h"); none.stdout != "" {
		t.Errorf("an empty list printed %q", none.stdout)
	}
	wantLines(t, n.ok("event get", event), "status partial", `dlv_\w+ \S+ good - succeeded - 1 200`, `dlv_\w+ \S+ bad - dead exhausted 2 500`)
	request := n.ok("event payload -i", event)
	wantLines(t, request, `POST /sub\?q=1`, "X-Mine: 1", "the body")
	wantNone(t, request, "hidden")

	dead := decode(n, &hookwheelv1.ListDeliveriesResponse{}, "delivery list --unresolved --endpoint bad --status-code 500").GetDeliveries()
	if len(dead) != 1 {
		t.Fatalf("the dead deliveries are %v", dead)
	}
	wantLines(t, n.ok("delivery get", dead[0].GetId()), "endpoint bad", "event "+event, `1 \S+ \S+ 500 .*`, `2 \S+ \S+ 500 .*`)
	wantLines(t, n.ok("delivery attempt", dead[0].GetId(), "1"), "Retryx-Attempt: 1", "X-Request-Id: r1", `\| try 1`, `\(only the first 8 bytes were kept\)`)
	wantLines(t, n.ok("delivery attempt", dead[0].GetId()), `\| try 2`)
	n.fails(1, "attempt", "delivery attempt", dead[0].GetId(), "3")
	n.fails(1, "not found", "delivery list --endpoint typo")
}

func TestListsPage(t *testing.T) {
	const total = 1100
	n := startNode(t)
	n.channel("in")
	for range 2 {
		n.publishBatch(slices.Repeat([]string{`{"channel": "in", "body": "x"}`}, total/2)...)
	}
	ids := regexp.MustCompile(`evt_\w+`)
	all := ids.FindAllString(n.ok("event list --limit 0"), -1)
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(all)))); len(all) != total || distinct != total {
		t.Fatalf("--limit 0 listed %d events, %d distinct; want %d", len(all), distinct, total)
	}
	if first := n.fails(0, "--page-token", "event list"); !slices.Equal(ids.FindAllString(first.stdout, -1), all[:100]) {
		t.Errorf("the default is not the newest 100:\n%s", first.stdout)
	}
	head := decode(n, &hookwheelv1.ListEventsResponse{}, "event list --limit 1050")
	rest := ids.FindAllString(n.ok("event list --page-token="+head.GetNextPageToken()), -1)
	if len(head.GetEvents()) != 1050 || !slices.Equal(rest, all[1050:]) {
		t.Errorf("got %d events and then %d, want 1050 and the other 50", len(head.GetEvents()), len(rest))
	}
}

func TestUsersTextStaysText(t *testing.T) {
	n := startNode(t)
	ingestURL := n.channel("in --dedupe-field id --response-body", hostile)
	n.ok("endpoint create out --channel in --retry-max-attempts 1 --url", listen(t, func(*arrival) string {
		return answer(http.StatusBadRequest, hostile, "X-Echo: \u009b\u202e")
	}).url)
	if status, _, err := n.post(ingestURL, []byte(`{"id": "\u001b[2J\u009b\u202e"}`)); status != http.StatusOK {
		t.Fatal(status, err)
	}
	n.awaitCount(1, "--endpoint out --status dead")
	delivery := decode(n, &hookwheelv1.ListDeliveriesResponse{}, "delivery list --endpoint out").GetDeliveries()[0]
	for _, words := range []string{"channel get in", "event get " + delivery.GetEvent(), "delivery attempt " + delivery.GetId()} {
		shown := n.ok(words)
		wantLines(t, shown, `.*\\x1b\[2J.*`)
		wantHarmless(t, shown+n.ok(words+" --json"))
	}
	if got := decode(n, &hookwheelv1.GetChannelResponse{}, "channel get in").GetChannel().GetResponse().GetBody(); got != hostile {
		t.Errorf("JSON gave %q, want the exact text", got)
	}
	wantHarmless(t, n.fails(1, "not found", "channel get", hostile).stderr+n.fails(2, "unknown flag", "channel list", "--"+hostile).stderr)
}

func TestCommandsSayWhyTheyCannotReachTheServer(t *testing.T) {
	n := startNode(t)
	n.fails(1, "refused the key from --key (HOOKWHEEL_KEY)", "channel list --key wrong")
	n.fails(1, "is not the address of the control plane", "channel list --server", n.DataURL())
	n.fails(1, "check --data-url", "channel publish in --body x --data-url", n.ControlURL())
	if err := n.Process().Pause(); err != nil {
		t.Fatal(err)
	}
	n.fails(1, "did not answer within 200ms", "channel list --request-timeout 200ms")
	n.Kill()
	for words, url := range map[string]string{"channel list": n.ControlURL(), "channel publish in --body x": n.DataURL()} {
		if got := n.fails(1, fmt.Sprintf("no server is running at %s", url), words); got.stdout != "" {
			t.Errorf("%s printed %q", words, got.stdout)
		}
	}
}
