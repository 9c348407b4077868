package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

const (
	createEndpoint = "EndpointService/CreateEndpoint"
	updateEndpoint = "EndpointService/UpdateEndpoint"
)

func TestUpdateAndClear(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	a, b := f.addChannel("a").text("id"), f.addChannel("b").text("id")
	made := f.ok(createEndpoint, `{"endpoint": {"name": "e", "url": "https://public.test", "channels": ["b", "a", %q], "id": "ignored",
		"timeout": "5s", "paused": true, "store_response": false, "headers": {"A": "1", "B": "2"}, "retry": {"max_attempts": 2, "stop_statuses": [400]}}}`, b)
	f.expect(made, "endpoint.channels", fmt.Sprintf("[%q,%q]", b, a), "endpoint.disabled", "false")
	id, isID := ids.Endpoint.Parse(made.text("endpoint.id"))
	if !isID || !f.config.Table.Endpoint(id).Paused {
		t.Fatalf("%s is not routed, or not paused", made)
	}

	f.expect(f.ok(updateEndpoint, `{"id": "e", "endpoint": {"name": "renamed", "paused": false, "headers": {"C": "3"}, "retry": {"max_attempts": 4}, "channels": []}}`),
		"endpoint.timeout", "5s", "endpoint.store_response", "false", "endpoint.channels.1", a,
		"endpoint.paused", "false", "endpoint.headers", `{"C":"3"}`, "endpoint.retry.stop_statuses", "[]")
	if f.config.Table.Endpoint(id).Paused {
		t.Error("the update returned before the routing table had it")
	}
	f.refused("not_found", "EndpointService/GetEndpoint", `{"id": "e"}`)
	f.addEndpoint("e")
	f.refused("already_exists: name", updateEndpoint, `{"id": "renamed", "endpoint": {"name": "e"}}`)
	f.expect(f.ok("EndpointService/ListEndpoints", `{"filter": {"channels": ["a"]}}`), "endpoints.0.name", "renamed", "endpoints.1", "")

	f.expect(f.ok(updateEndpoint, `{"id": %q, "clear": ["timeout", "storeResponse", "headers", "retry", "channels"]}`, made.text("endpoint.id")),
		"endpoint.timeout", "", "endpoint.store_response", "true", "endpoint.headers", "{}", "endpoint.retry", "", "endpoint.channels", "[]")
	f.expect(f.ok("EndpointService/ListEndpoints", `{"filter": {"channels": ["a", "b"]}}`), "endpoints", "[]")
	for field, want := range map[string]string{
		"timeot": `"timeot" is not`, "retry.preset": "top-level", "name": "cannot", "partition": "cannot", "secret": "cannot", "id": "cannot",
		"url": "url", "paused": "both set and cleared",
	} {
		f.refused("invalid_argument: "+want, updateEndpoint, `{"id": "e", "endpoint": {"paused": true}, "clear": [%q]}`, field)
	}
	f.expect(f.ok("EndpointService/GetEndpoint", `{"id": "e"}`), "endpoint.paused", "false")
	f.expect(f.ok("EndpointService/PauseEndpoint", `{"id": "e"}`), "endpoint.paused", "true")
	f.expect(f.ok("EndpointService/ResumeEndpoint", `{"id": "e"}`), "endpoint.paused", "false")
}

func TestEtags(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for kind, made := range map[string]answer{
		"Project":  f.ok("ProjectService/CreateProject", `{"project": {"name": "x"}}`).at("project"),
		"Channel":  f.addChannel("x"),
		"Endpoint": f.addEndpoint("x"),
	} {
		field, update, remove := strings.ToLower(kind), kind+"Service/Update"+kind, kind+"Service/Delete"+kind
		old := made.text("etag")
		current := f.ok(update, `{"id": "x", "etag": %q, %q: {"labels": {"a": "1"}}}`, old, field).text(field + ".etag")
		f.refused("aborted: etag", update, `{"id": "x", "etag": %q}`, old)
		f.refused("aborted: etag", update, `{"id": "x", %q: %s}`, field, made)
		f.refused("aborted: etag", remove, `{"id": "x", "etag": %q}`, old)
		f.ok(remove, `{"id": "x", "etag": %q}`, current)
		f.refused("not_found", remove, `{"id": "x"}`)
		f.refused("invalid_argument: name", kind+"Service/Create"+kind, `{}`)
	}
}

func TestBadEndpointsAreRefusedByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	channel := f.addChannel("c")
	own := f.addEndpoint("e")
	for fields, want := range map[string]string{
		`"timeot": "5s"`:              `"timeot"`,
		`"retry": {"max_atempts": 3}`: `"max_atempts"`,
		`"ordering": "ORDERING_FIFA"`: "ORDERING_FIFA",
		`"ordering": 17`:              "endpoint.ordering: 17 is not",
		`"timeout": "2h"`:             "timeout: a duration is seconds",
		`"timeout": 5`:                "timeout: a duration is seconds",
		"\"labels\": {\"é\": \"é\"},\n \"retry\": {\"schedule\": [\"1s\", \"5m\"]}": "schedule: it takes a list; a duration is seconds",
		`"channels": "c"`:                      "channels: it takes a list",
		`"retry": "ladder"`:                    "retry: an object",
		`"timeout": "31s"`:                     "timeout",
		`"retry": {"schedule": ["-1s"]}`:       "retry.schedule",
		`"rate_limit_per_second": "NaN"`:       "rate_limit_per_second",
		`"name": "a b"`:                        "name",
		`"name": "` + own.text("id") + `"`:     "name",
		`"headers": {"retryx-signature": "x"}`: "reserved",
		`"headers": {"A": "1\r\nB: 2"}`:        "headers",
		`"url": "public.test/hook"`:            "url: ",
		`"url": "ftp://public.test"`:           "url: ",
		`"url": ""`:                            "url: ",
		`"url": "http://public.test"`:          "allow_http",
		`"url": "https://intranet.test"`:       "private",
		`"oauth2": {"token_url": "https://intranet.test", "client_id": "id"}`: "oauth2.token_url: ",
		`"partition": 2`: "partition",
	} {
		f.refused("invalid_argument: "+want, updateEndpoint, `{"id": "e", "endpoint": {%s}}`, fields)
		for name, value := range map[string]string{"name": "new", "url": "https://public.test"} {
			if !strings.HasPrefix(fields, `"`+name) {
				fields += fmt.Sprintf(", %q: %q", name, value)
			}
		}
		f.refused("invalid_argument: "+want, createEndpoint, `{"endpoint": {%s}}`, fields)
	}
	f.expect(f.ok("EndpointService/ListEndpoints", `{}`), "endpoints", "["+string(own)+"]")
	f.refused("not_found: channels", createEndpoint, `{"endpoint": {"name": "new", "url": "https://public.test", "channels": ["d"]}}`)
	f.refused("not_found", "EndpointService/GetEndpoint", `{"id": %q}`, channel.text("id"))
	f.expect(f.ok("ChannelService/CreateChannel", `{"channel": {"name": "ch_mine", "partition": 1}}`), "channel.partition", "1")
	f.refused("invalid_argument: cannot be changed", "ChannelService/UpdateChannel", `{"id": "ch_mine", "channel": {"partition": 0}}`)
}

func TestEgressPolicyAppliesToChangedURLs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.ok(createEndpoint, `{"endpoint": {"name": "future", "url": "https://not-in-dns-yet.test"}}`)
	f.refused("invalid_argument: egress.allow_networks", "ProjectService/UpdateProject", `{"project": {"egress": {"allow_networks": ["10.0.0.0/33"]}}}`)
	f.ok("ProjectService/UpdateProject", `{"project": {"egress": {"allow_networks": ["10.0.0.0/8"]}}}`)
	shown := f.ok(createEndpoint, `{"endpoint": {"name": "e", "url": "https://u:p@intranet.test/a"}}`).at("endpoint")
	f.ok("ProjectService/UpdateProject", `{"clear": ["egress"]}`)
	f.ok(updateEndpoint, `{"id": "e", "endpoint": %s}`, shown)
	f.refused("invalid_argument: private", updateEndpoint, `{"id": "e", "endpoint": {"url": "https://intranet.test/b"}}`)
}

func TestFailover(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addEndpoint("a")
	f.addEndpoint("b")
	c := f.addEndpoint("c").text("id")
	f.ok(updateEndpoint, `{"id": "a", "endpoint": {"failover": "b"}}`)
	f.expect(f.ok(updateEndpoint, `{"id": "b", "endpoint": {"failover": "c"}}`), "endpoint.failover", c)
	for _, target := range []string{"a", "b", "c", c} {
		f.refused("invalid_argument: cycle", updateEndpoint, `{"id": "c", "endpoint": {"failover": %q}}`, target)
	}
	f.refused(`failed_precondition: endpoint "b" fails over`, "EndpointService/DeleteEndpoint", `{"id": "c"}`)
	f.ok(updateEndpoint, `{"id": "b", "endpoint": {"failover": ""}}`)
	for _, name := range []string{"c", "a", "b"} {
		f.ok("EndpointService/DeleteEndpoint", `{"id": %q}`, name)
	}
}

func TestProjectLifeCycle(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.refused("failed_precondition: renamed", "ProjectService/UpdateProject", `{"project": {"name": "other"}}`)
	f.refused("failed_precondition: deleted", "ProjectService/DeleteProject", `{"id": "default"}`)
	f.expect(f.ok("ProjectService/GetProject", `{}`), "project.payload_retention", "604800s", "project.history_retention", "2592000s")
	f.refused("invalid_argument: history_retention", "ProjectService/UpdateProject", `{"project": {"history_retention": "60s"}}`)
	f.expect(f.ok("ProjectService/CreateProject", `{"project": {"name": "p", "payload_retention": "5000000s"}}`), "project.history_retention", "5604800s")
	f.refused("already_exists", "ProjectService/CreateProject", `{"project": {"name": "p"}}`)

	o := f.newKey("p", `"name": "o", "role": "ROLE_OPERATOR"`)
	system := o.ok("ChannelService/GetChannel", `{"id": "system"}`)
	f.expect(system, "channel.system", "true", "channel.ingest_url", "")
	o.refused("failed_precondition", "ChannelService/DeleteChannel", `{"id": "system"}`)
	o.refused("failed_precondition", "ChannelService/RotateChannelToken", `{"id": "system"}`)
	o.refused("failed_precondition", "ChannelService/UpdateChannel", `{"id": "system", "channel": {"name": "mine"}}`)
	f.expect(o.ok("ChannelService/CreateChannel", `{"channel": {"name": "c", "system": true}}`), "channel.system", "false")
	o.ok(createEndpoint, `{"endpoint": {"name": "e", "url": "https://public.test", "channels": ["system", "c"], "headers": {"Acme-Attempt": "1"}}}`)
	o.refused(`failed_precondition: would break endpoint "e"`, "ProjectService/UpdateProject", `{"project": {"header_prefix": "Acme"}}`)
	o.refused(`failed_precondition: endpoint "e" subscribes`, "ChannelService/DeleteChannel", `{"id": "c"}`)

	for _, owned := range []struct{ kind, name string }{{"Endpoint", "e"}, {"Channel", "c"}, {"Key", "o"}} {
		f.refused(fmt.Sprintf("failed_precondition: %s %q", strings.ToLower(owned.kind), owned.name), "ProjectService/DeleteProject", `{"id": "p"}`)
		f.ok(owned.kind+"Service/Delete"+owned.kind, `{"project": "p", "id": %q}`, owned.name)
	}
	f.ok("ProjectService/DeleteProject", `{"id": "p"}`)
	if id, _ := ids.Channel.Parse(system.text("channel.id")); f.config.Table.Channel(id) != nil || f.config.Table.FindProject("p") != nil {
		t.Error("the project or its system channel is still routed")
	}
}

func TestPoliciesSayHowLongTheyTry(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addChannel("c")
	f.expect(f.addEndpoint("e", "c"), "effective_timeout", "10s", "effective_retry.keeps_trying", `{"at_least":"1905s","at_most":"3810s","attempts":8}`)
	f.expect(f.ok("ProjectService/UpdateProject", `{"project": {"retry": {"schedule": ["1s", "60s"], "keeps_trying": {"attempts": 9}}}}`),
		"project.retry.keeps_trying", `{"at_least":"61s","at_most":"61s","attempts":3}`)
	f.expect(f.ok("ChannelService/UpdateChannel", `{"id": "c", "channel": {"retry": {"preset": "RETRY_PRESET_LADDER"}}}`),
		"channel.retry.keeps_trying.at_most", "10740s")
	f.expect(f.ok("EndpointService/GetEndpoint", `{"id": "e"}`), "endpoint.effective_timeout", "30s", "endpoint.effective_retry.keeps_trying.attempts", "10")
}

func TestPaging(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addChannel("even")
	f.addChannel("third")
	for i := range 7 {
		channels := [...]string{`"even", "third"`, ``, `"even"`, `"third"`, `"even"`, ``, `"even", "third"`}[i]
		f.ok(createEndpoint, `{"endpoint": {"name": %q, "url": "https://public.test", "channels": [%s], "labels": {"odd": "%v"}}}`,
			[...]string{"a", "a0", "a1", "b", "b0", "b1", "c"}[i], channels, i%2 == 1)
	}
	for filter, want := range map[string]string{
		`{}`:                              "a a0 a1 b b0 b1 c",
		`{"name_prefix": "b"}`:            "b b0 b1",
		`{"labels": {"odd": "true"}}`:     "a0 b b1",
		`{"channels": ["even", "third"]}`: "a a1 b b0 c",
		`{"channels": ["third"], "labels": {"odd": "false"}, "name_prefix": "c"}`: "c",
	} {
		for _, size := range []int{1, 2, 7} {
			var got []string
			for token, more := "", true; more; more = token != "" {
				page := f.ok("EndpointService/ListEndpoints", `{"filter": %s, "page_size": %d, "page_token": %q}`, filter, size, token)
				if len(page.names("endpoints")) > size {
					t.Errorf("a page of %d has %v", size, page.names("endpoints"))
				}
				got, token = append(got, page.names("endpoints")...), page.text("next_page_token")
			}
			if !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("%s in pages of %d: %v, want %s", filter, size, got, want)
			}
		}
	}

	// A token outlives the object that it stopped at, and fits only its own list.
	token := f.ok("EndpointService/ListEndpoints", `{"page_size": 1}`).text("next_page_token")
	f.ok("EndpointService/DeleteEndpoint", `{"id": "a"}`)
	f.expect(f.ok("EndpointService/ListEndpoints", `{"page_token": %q}`, token), "endpoints.0.name", "a0")
	f.refused("invalid_argument: page_token", "ChannelService/ListChannels", `{"page_token": %q}`, token)
	f.refused("invalid_argument: page_token", "KeyService/ListKeys", `{"page_token": "?"}`)
	f.refused("invalid_argument: 1000", "ProjectService/ListProjects", `{"page_size": 1001}`)
}

func TestTestEndpointMakesADelivery(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startPartitions()
	endpoint := f.addEndpoint("e")
	sent := f.ok("EndpointService/TestEndpoint", `{"id": "e"}`)
	f.expect(f.ok("DeliveryService/GetDelivery", `{"id": %q}`, sent.text("delivery")),
		"delivery.event", sent.text("event"), "delivery.endpoint", endpoint.text("id"))
}
