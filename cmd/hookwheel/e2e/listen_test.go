package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v85/webhook"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestAListenerForwardsExactBytes(t *testing.T) {
	n := layOut(t, 1)[0] // With no egress allowance.
	n.restart()
	url := n.cliEndpoint("dev", "--header", "X-Team: billing")
	app := listen(t, always(http.StatusOK))
	const document, limit = "{ \"u\": \"a\\/b\", \"e\": \"\\u00e9\" }\n", 32 << 20
	event := n.send(url+"/sub%2Fpath?u=a%2Fb&x=1&x=2&flag", document, "X-Tag: a, b", "X-Tag: c")
	n.awaitReason(event, hookwheelv1.StatusReason_STATUS_REASON_NO_LISTENER)
	n.startListener(t.TempDir(), "--endpoint dev --timeout 10m --forward "+app.url+"/hook?token=t")

	got := app.await(event, 1)
	if got.line != "POST /hook/sub%2Fpath?token=t&u=a%2Fb&x=1&x=2&flag HTTP/1.1" || got.body != document {
		t.Errorf("got %q with %q", got.line, got.body)
	}
	wantLines(t, strings.Join(got.headers, "\n"), "X-Tag: a, b\nX-Tag: c", "X-Team: billing")
	if err := webhook.ValidatePayload([]byte(got.body), got.header("Retryx-Signature"), n.ok("endpoint secret dev")); err != nil {
		t.Error(err)
	}
	n.ok("replay create --reason again --id " + n.awaitDelivery(event, 1).Id)
	if replayed := app.await(event, 2); replayed.body != document || replayed.line != got.line {
		t.Errorf("the replay is %q with %q", replayed.line, replayed.body)
	}
	for _, size := range []int{156_000, limit} {
		body := strings.Repeat("\x25\x34\x92\x00\xff\r\n.", size/8)
		eventually(t, func() (err error) {
			event, err = acceptedID(n.post(url, []byte(body)))
			return err
		})
		if got := app.await(event, 1); got.body != body {
			t.Errorf("%d bytes arrived as %d others", size, len(got.body))
		}
	}
}

func (n *node) awaitReason(event string, reason hookwheelv1.StatusReason) {
	n.t.Helper()
	awaitTrue(n.t, reason.String(), func() bool { return n.awaitDelivery(event, 0).StatusReason == reason })
}

func TestOperatorsControlWhatAListenerHasPulled(t *testing.T) {
	n, state := startNode(t), t.TempDir()
	url, app := n.cliEndpoint("dev", "--retry-schedule", "1h,1h,1h"), listen(t, always(http.StatusBadGateway))
	listener := n.startListener(state, "--endpoint dev --forward "+app.url)
	event := n.send(url, "body")
	delivery := n.awaitDelivery(event, 1).Id
	n.awaitReason(event, hookwheelv1.StatusReason_STATUS_REASON_BACKOFF)

	n.ok("endpoint pause dev")
	awaitOutput(t, listener, "is paused")
	n.ok("endpoint update dev --header", "X-New: yes")
	n.ok("endpoint resume dev")
	n.ok("delivery retry " + delivery)
	if got := app.await(event, 2); got.header("Retryx-Attempt") != "2" || got.header("X-New") != "yes" {
		t.Errorf("the retry has %q", got.headers)
	}
	n.awaitDelivery(event, 2)

	n.fails(1, "replace it with --takeover", "listen --endpoint dev --forward "+app.url+" --journal", t.TempDir())
	second := n.startListener(t.TempDir(), "--endpoint dev --takeover --forward "+app.url)
	awaitOutput(t, listener, "another listener is connected")
	if err := listener.Wait(limited(t)); err == nil {
		t.Error("the replaced listener ended with success")
	}
	if err := second.Terminate(limited(t)); err != nil {
		t.Fatal(err)
	}

	// The first comes back to a journal whose delivery has ended meanwhile.
	n.ok("delivery cancel " + delivery)
	n.awaitCount(1, "--status canceled")
	listener = n.startListener(state, "--endpoint dev --forward "+app.url)
	n.awaitDelivery(n.send(url, "later"), 1)
	listener.Kill()
	awaitOutput(t, n.startListener(state, "--endpoint dev --forward "+app.url), "Deliveries to attempt: 1\\.")
}

func TestAnEphemeralEndpointIsHarmless(t *testing.T) {
	n, state := startNode(t), t.TempDir()
	url := n.channel("orders")
	n.channel("private")
	key := n.ok("key create laptop --role listener --channel orders")
	closed := must(gateway.ReservePort())(t)
	defer closed.Release()
	words := "--channel orders --forward http://" + closed.Addr() + " --key " + key
	n.fails(1, `channel "private" not found`, "listen --channel private --forward http://"+closed.Addr()+" --key "+key+" --journal", t.TempDir())

	listener := n.startListener(state, words)
	enrolled := awaitOutput(t, listener, `(?s)Endpoint (\S+) signs with (\S+).*Connected`)
	if secret := n.ok("endpoint secret " + enrolled[1]); secret != enrolled[2] {
		t.Errorf("it printed %s, and the secret is %s", enrolled[2], secret)
	}
	// An empty request is invalid for a key that may use the endpoint, and takes nothing from the listener.
	colleague := n.ok("key create colleague --role listener --channel orders")
	for caller, want := range map[string]int{key: http.StatusBadRequest, n.adminKey: http.StatusBadRequest, colleague: http.StatusNotFound} {
		for _, route := range []string{"/pull", "/report"} {
			status, answer, err := n.post(n.DataURL()+"/v1/endpoints/"+enrolled[1]+route, []byte("{}"), "Authorization: Bearer "+caller)
			if err != nil || status != want {
				t.Errorf("%s: %d %s %v, want %d", route, status, answer, err, want)
			}
		}
	}
	event := must(acceptedID(n.post(n.DataURL()+"/v1/channels/orders/events", nil, "Authorization: Bearer "+n.adminKey, "Event-Type: paid\u202e")))(t)
	awaitOutput(t, listener, `(?s)paid\\u202e  POST /  ---.*Is your app running\?`)
	n.awaitDelivery(event, 1)
	if status := decode(n, &hookwheelv1.GetEventResponse{}, "event get "+event).Event.Status; status != hookwheelv1.EventStatus_EVENT_STATUS_UNROUTED {
		t.Errorf("the event is %v", status)
	}
	if exported := n.ok("export"); strings.Contains(exported, enrolled[1]) {
		t.Errorf("it is exported:\n%s", exported)
	}
	if err := listener.Terminate(limited(t)); err != nil {
		t.Fatal(err)
	}
	n.awaitReason(n.send(url, "missed"), hookwheelv1.StatusReason_STATUS_REASON_BACKLOG_OFF)

	listener = n.startListener(state, words+" --json")
	awaitOutput(t, listener, `(?s)"state":"resumed".*"secret":"\Q`+enrolled[2]+`\E".*"state":"connected"`)
	n.ok("key delete laptop")
	n.send(url, "ends the wait")
	awaitOutput(t, listener, "it may have been revoked")
	if journals := must(filepath.Glob(filepath.Join(state, "hookwheel", "journals", "orders-*")))(t); len(journals) != 1 {
		t.Errorf("the journals are %q", journals)
	}
}

func TestAnyProgramCanListenInJSON(t *testing.T) {
	n := startNode(t)
	event := n.send(n.cliEndpoint("dev"), "body")
	n.ok("endpoint create direct --url " + listen(t, always(http.StatusOK)).url)
	call := func(path, key, body string, status int, want string) []byte {
		t.Helper()
		got, answer, err := n.post(n.DataURL()+"/v1/endpoints/"+path, []byte(body), "Authorization: Bearer "+key)
		if err != nil || got != status || !strings.Contains(string(answer), want) {
			t.Fatalf("%s %s: %d %s %v, want %d and %q", path, body, got, answer, err, status, want)
		}
		return answer
	}
	key := n.ok("key create script --role listener")
	var pulled struct {
		Deliveries []struct {
			Delivery string
			Body     []byte
		}
	}
	answer := call("dev/pull", key, `{"listener": "script", "wait": "20s"}`, http.StatusOK, event)
	if err := json.Unmarshal(answer, &pulled); err != nil || string(pulled.Deliveries[0].Body) != "body" {
		t.Fatalf("%s: %v", answer, err)
	}
	report := func(fields string) string {
		return fmt.Sprintf(`{"listener": "script", "attempts": [{"delivery": %q, %s}]}`, pulled.Deliveries[0].Delivery, fields)
	}
	call("dev/pull", key, `{"listener": "other"}`, http.StatusConflict, "already_exists")
	call("dev/pull", key, `{}`, http.StatusBadRequest, "listener: is required")
	call("dev/pull", key, `{"listener": "script", "wiat": "1s"}`, http.StatusBadRequest, "wiat")
	call("dev/pull", key, `{"listener": "script", "wait": "21s"}`, http.StatusBadRequest, "wait: must be from 0s to 20s")
	call("direct/pull", key, `{"listener": "script"}`, http.StatusBadRequest, "needs a CLI endpoint")
	call("dev/pull", n.ok("key create viewer --role viewer"), `{}`, http.StatusForbidden, "cannot listen")
	call("dev/pull", n.ok("key create confined --role listener --channel system"), `{}`, http.StatusNotFound, "not found")
	call("dev/report", key, report(`"attempt": 0`), http.StatusBadRequest, "attempts[0]: attempt: must be from 1")
	call("dev/report", key, report(`"attempt": 1, "status_code": 204`), http.StatusOK, "ended")
	n.awaitCount(1, "--status succeeded")
}

func TestACLIEndpointIsConfiguredLikeAnyOther(t *testing.T) {
	n := startNode(t)
	app := listen(t, always(http.StatusOK))
	n.ok("apply -f", writeFile(t, "version: 1\nchannels:\n  - name: orders\nendpoints:\n  - name: dev\n    channels: [orders]\n    cli: {}\n"))
	endpoint := decode(n, &hookwheelv1.GetEndpointResponse{}, "endpoint get dev").Endpoint
	if !endpoint.GetCli().GetDeliverBacklog() || endpoint.EffectiveRetry.GetPreset() != hookwheelv1.RetryPreset_RETRY_PRESET_LADDER {
		t.Errorf("the defaults are %v", endpoint)
	}
	n.ok("endpoint update dev --deliver-backlog=false")
	wantLines(t, n.ok("export"), "deliver_backlog: false")
	n.ok("endpoint update dev --clear deliver-backlog")
	n.fails(2, "not both", "endpoint update dev --deliver-backlog --url "+app.url)
	n.fails(1, "cannot be set on a CLI endpoint", "endpoint update dev --follow-redirects")

	event := n.send(decode(n, &hookwheelv1.GetChannelResponse{}, "channel get orders").Channel.IngestUrl, "body")
	n.awaitReason(event, hookwheelv1.StatusReason_STATUS_REASON_NO_LISTENER)
	n.ok("endpoint update dev --url " + app.url)
	app.await(event, 1)
}
