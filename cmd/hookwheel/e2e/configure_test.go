package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func wantNone(t *testing.T, text string, absent ...string) {
	t.Helper()
	for _, part := range absent {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

func TestProjectsAndKeys(t *testing.T) {
	n := startNode(t)
	wantLines(t, n.ok("project create shop --payload-retention 3d --history-retention 10d12h --retry extended --label team=web"),
		"name shop", "payload_retention 3d", "history_retention 10d12h", "retry.preset extended", "retry.keeps_trying 20 attempts over .*")
	n.fails(1, "shop", "project create shop")
	listed := n.ok("project list --label team=web")
	wantLines(t, listed, "NAME ID PAYLOADS HISTORY CREATED", `shop prj_\w+ 3d 10d12h \S+`)
	wantNone(t, listed, "default")
	wantLines(t, n.ok("--project shop project update --clear payload-retention"), "name shop", "payload_retention 7d")
	if rotated := n.ok("project rotate-secret shop"); rotated != n.ok("project secret --project shop") || rotated == n.ok("project secret") {
		t.Errorf("the rotated secret %q is not shop's alone", rotated)
	}

	n.channel("orders --project shop")
	keyFile := writeFile(t, n.ok("key create audit --project shop --role viewer --expires 30d")+"\n")
	wantLines(t, n.ok("key list --project shop"), `audit key_\w+ viewer - 2\S+`)
	wantLines(t, n.ok("key get audit --project shop"), "project shop", "role viewer")
	// The file outranks the admin key in the environment.
	wantLines(t, n.ok("channel list --key-file", keyFile), `orders ch_\w+ \d -`)
	n.fails(1, "ROLE_VIEWER", "channel create more --key-file", keyFile)
	n.fails(1, "not found", "channel list --project default --key-file", keyFile)

	n.fails(1, "shop", "project delete shop")
	wantLines(t, n.ok("key delete audit --project shop"), "Revoked key audit.")
	n.fails(1, "refused the key from --key-file", "channel list --key-file", keyFile)
	n.ok("channel delete orders --project shop")
	n.ok("project delete shop --yes")
	n.fails(1, "not found", "project get shop")
}

func TestChannels(t *testing.T) {
	n := startNode(t)
	ingestURL := n.channel("in --method POST,PUT --max-body-bytes 10 --response-status-code 202 --response-body ok --dedupe-header X-Id")
	expect := func(url, body string, want int) {
		t.Helper()
		if status, answer, err := n.post(url, []byte(body)); status != want {
			t.Errorf("posting %q: got %d %s %v, want %d", body, status, answer, err, want)
		}
	}
	expect(ingestURL, "0123456789", http.StatusAccepted)
	expect(ingestURL, "0123456789a", http.StatusRequestEntityTooLarge)
	updated := n.ok("channel update in --name inbox --dedupe-field id --clear max-body-bytes,response-status-code")
	wantLines(t, updated, "name inbox", "dedupe.field id", "response.body ok", "methods POST,PUT")
	wantNone(t, updated, "dedupe.header")
	expect(ingestURL, "0123456789a", http.StatusOK)

	rotated := decode(n, &hookwheelv1.RotateChannelTokenResponse{}, "channel rotate-token inbox").GetChannel().GetIngestUrl()
	expect(ingestURL, "", http.StatusNotFound)
	expect(rotated, "", http.StatusOK)
	wantLines(t, n.ok("channel list --name-prefix in"), `inbox ch_\w+ \d `+rotated)
	n.fails(1, "etag", "channel delete inbox --etag old")
	wantLines(t, n.ok("channel delete inbox"), "Deleted channel inbox.")
}

func TestEndpointFlagsReachTheirFields(t *testing.T) {
	n := startNode(t)
	url := listen(t, always(http.StatusOK)).url
	n.channel("in")
	n.ok("endpoint create spare --url", url)
	create := n.command(`endpoint create out --channels in --url `+url+` --secret-file - --event-type a.*,b --timeout 5s
		--retry ladder --retry-max-attempts 4 --retry-stop-status 400 --retry-stop-status 404 --idempotency-key-mode event-id
		--store-response=false --rate-limit-per-second 0.5 --delivery-interval-ms 250 --ordering FIFO_PER_KEY --ordering-key-field user.id
		--health-down-duration 2m --circuit-breaker --partition 3 --failover spare --label a=b=c`, "--header", "X-List: 1, 2")
	create.Stdin = strings.NewReader("a secret from stdin\n")
	create.Env = append(create.Env, "HOOKWHEEL_ENDPOINT_CREATE_MAX_CONCURRENCY=7", "HOOKWHEEL_ENDPOINT_CREATE_TIMEOUT=9s")
	wantLines(t, succeed(t, create), "channels in", "failover spare", "retry.keeps_trying 4 attempts over 4m")
	wantLines(t, n.ok("endpoint secret out"), "a secret from stdin")

	want := new(hookwheelv1.Endpoint)
	if err := protojson.Unmarshal([]byte(`{"event_types": ["a.*", "b"], "timeout": "5s", "headers": {"X-List": "1, 2"}, "labels": {"a": "b=c"},
		"retry": {"preset": "RETRY_PRESET_LADDER", "max_attempts": 4, "stop_statuses": [400, 404]}, "max_concurrency": 7,
		"idempotency_key_mode": "IDEMPOTENCY_KEY_MODE_EVENT_ID", "store_response": false, "rate_limit_per_second": 0.5,
		"delivery_interval_ms": 250, "ordering": "ORDERING_FIFO_PER_KEY", "ordering_key": {"field": "user.id"},
		"health": {"down_duration": "120s"}, "circuit_breaker": true, "partition": 3}`), want); err != nil {
		t.Fatal(err)
	}
	got := decode(n, &hookwheelv1.GetEndpointResponse{}, "endpoint get out").GetEndpoint()
	got.Retry.KeepsTrying = nil
	want.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !got.ProtoReflect().Has(field) || !got.ProtoReflect().Get(field).Equal(value) {
			t.Errorf("%s is not as in %v: %v", field.Name(), want, got)
		}
		return true
	})
	wantLines(t, n.ok("endpoint list --channel in"), `out ep_\w+ active in `+url)
}

func TestUpdateChangesOnlyWhatItNames(t *testing.T) {
	n := startNode(t)
	recipient, ingestURL := listen(t, always(http.StatusOK)), n.channel("in")
	n.ok("endpoint create out --channel in --timeout 20s --retry ladder --retry-max-attempts 3 --label a=1 --label b=2 --url", recipient.url,
		"--header-file", writeFile(t, "Authorization: Bearer hidden\r\nX-Old: 1\r\nX-Same: 1\r\n"))
	secret := n.ok("endpoint secret out")

	update := n.command("endpoint update out --retry-max-attempts 5 --header x-same:2 --clear header.x-old,label.a,timeout")
	update.Env = append(update.Env, "HOOKWHEEL_SECRET=a secret meant for verify")
	shown := succeed(t, update)
	wantLines(t, shown, "retry.preset ladder", "retry.max_attempts 5", "labels.b 2", `headers.Authorization \*\*\*`, "effective_timeout 30s")
	wantNone(t, shown, "labels.a", "X-Old", "X-Same", "hidden")
	wantLines(t, strings.Join(recipient.await(n.send(ingestURL, "x"), 1).headers, "\n"), "Authorization: Bearer hidden", "x-same: 2")
	if n.ok("endpoint secret out") != secret {
		t.Error("the update changed the secret")
	}

	retry := func(flags string) *hookwheelv1.RetryPolicy {
		return decode(n, &hookwheelv1.UpdateEndpointResponse{}, "endpoint update out "+flags).GetEndpoint().GetRetry()
	}
	if got := retry("--clear retry --retry-initial-delay 1m"); got.Preset != nil || got.MaxAttempts != nil || got.InitialDelay.GetSeconds() != 60 {
		t.Errorf("clearing the group and setting a part left %v", got)
	}
	if got := retry("--clear retry-initial-delay"); got != nil {
		t.Errorf("clearing the last part left %v", got)
	}
	before := decode(n, &hookwheelv1.GetEndpointResponse{}, "endpoint get out")
	n.fails(1, "no such entry", "endpoint update out --paused --clear label.zzz")
	n.fails(1, "timeout", "endpoint update out --paused --timeout 2m")
	n.fails(1, "etag", "endpoint update out --paused --etag old")
	if after := decode(n, &hookwheelv1.GetEndpointResponse{}, "endpoint get out"); !proto.Equal(before, after) {
		t.Errorf("refused updates changed %v to %v", before, after)
	}
}

func TestOperatingAnEndpoint(t *testing.T) {
	n := startNode(t)
	good, bad := listen(t, always(http.StatusOK)), listen(t, always(http.StatusTeapot))
	ingestURL := n.channel("in")
	n.ok("endpoint create out --channel in --url", good.url)
	wantLines(t, n.ok("endpoint test out"), "status succeeded", `1 \S+ \S+ 200 .*`)

	wantLines(t, n.ok("endpoint pause out"), "Endpoint out is paused.")
	queued := n.send(ingestURL, "queued")
	n.awaitCount(1, "--endpoint out --status-reason paused")
	wantLines(t, n.ok("endpoint stats out"), "health healthy", "pending 1", "dead 0", `2\S+ 1 0 \S+`)
	n.fails(1, "has not been sent: paused", "endpoint test out")
	wantLines(t, n.ok("endpoint disable out"), "Endpoint out is disabled and paused.")
	skipped := n.send(ingestURL, "skipped")
	n.awaitCount(1, "--event "+skipped+" --status skipped")
	n.ok("endpoint enable out")
	wantLines(t, n.ok("endpoint resume out"), "Endpoint out is active.")
	good.await(queued, 1)

	n.ok("endpoint update out --retry-schedule 1h --url", bad.url)
	n.fails(1, "418", "endpoint test out")
	sent := decode(n, &hookwheelv1.TestEndpointResponse{}, "endpoint test out --wait 0")
	n.awaitDelivery(sent.GetEvent(), 1)
	wantLines(t, n.ok("endpoint delete out"), "Deleted endpoint out.")
	n.awaitCount(1, "--status canceled --status-reason endpoint_deleted --id "+sent.GetDelivery())
	if len(good.byEvent()[skipped]) > 0 {
		t.Error("a skipped delivery arrived")
	}
}

func TestCompletionOffersNamesAndChoices(t *testing.T) {
	n := startNode(t)
	n.channel("stripe")
	n.channel("github")
	n.ok("endpoint create billing --url", listen(t, always(http.StatusOK)).url)
	for words, want := range map[string][]string{
		"channel get s":             {"stripe", "system"},
		"endpoint pause b":          {"billing"},
		"endpoint pause billing b":  {},
		"delivery list --channel g": {"github"},
		"event list --project d":    {"default"},
		"key delete a":              {"admin"},
		"cluster drain n":           {n.Name},
		"job submit u --retry l":    {"exponential", "ladder", "extended"},
		"channel get --key wrong s": {},
	} {
		offered := strings.Fields(n.ok("__completeNoDesc " + words))
		if got := offered[:len(offered)-1]; !slices.Equal(got, want) {
			t.Errorf("%s: offered %q, want %q", words, got, want)
		}
	}
}
