package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// awaitMetrics waits until /metrics has all of these lines.
func (n *node) awaitMetrics(lines ...string) {
	n.t.Helper()
	eventually(n.t, func() error {
		response, err := n.http.Get(n.ControlURL() + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text := string(must(io.ReadAll(response.Body))(n.t))
		for _, line := range lines {
			if !strings.Contains(text, "\n"+line+"\n") {
				return fmt.Errorf("%s is not in:\n%s", line, text)
			}
		}
		return nil
	})
}

func TestStatsAndMetricsSayWhatIsFailing(t *testing.T) {
	n := startNode(t, "--partitions", "1")
	ingestURL := n.channel("in")
	n.ok("endpoint create good --channel in --url", listen(t, always(http.StatusOK)).url)
	n.ok("endpoint create bad --channel in --retry-max-attempts 1 --url", listen(t, always(http.StatusBadGateway)).url)
	n.ok("endpoint create idle --channel in --paused --url", listen(t, always(http.StatusOK)).url)
	for range 3 {
		n.send(ingestURL, "{}")
	}
	n.awaitMetrics(
		`hookwheel_ingest_requests_total{result="ok",route="inbound"} 3`,
		`hookwheel_ingest_request_duration_seconds_count{route="inbound"} 3`,
		`hookwheel_attempts_total{result="success"} 3`,
		`hookwheel_attempts_total{result="status"} 3`,
		`hookwheel_deliveries_total{status="succeeded"} 3`,
		`hookwheel_deliveries_total{status="dead"} 3`,
		`hookwheel_first_attempt_delay_seconds_count 6`,
		`hookwheel_pending_deliveries{partition="0"} 3`,
		`hookwheel_unresolved_dead_letters{partition="0"} 3`,
		`hookwheel_unhealthy_endpoints{health="degraded",partition="0"} 1`)

	n.restart()
	n.awaitMetrics(`hookwheel_pending_deliveries{partition="0"} 3`, `hookwheel_attempts_total{result="success"} 0`)
	// Notifications are accepted too.
	wantLines(t, n.ok("stats activity --window 1d"), `pending 3`, `degraded_endpoints 1`, `total [3-9] 3 3 3 3 .*`)
	wantLines(t, n.ok("stats troubled"), `bad degraded false 0 0s 3 20\S+ .*502.*`)
	wantLines(t, n.ok("stats endpoints --endpoint idle --endpoint good"), `idle healthy true 3 \S+ 0 - -`, `good healthy false 0 0s 0 - -`)
	wantLines(t, n.ok("stats dead --endpoint bad"), `bad exhausted 502 3 20\S+ .*502.*`)
	n.fails(1, "window: must be from 1 minute to 7 days", "stats activity --window 8d")
	n.fails(1, "limit: must be from 1 to 100", "stats troubled --limit 101")
	n.fails(1, "nobody", "stats endpoints --endpoint nobody")
	n.fails(2, "--endpoint is missing", "stats endpoints")

	n.channel("other")
	n.fails(1, "good", "stats endpoints --endpoint good --key", n.ok("key create confined --role viewer --channel other"))
	n.ok("endpoint disable bad")
	n.awaitMetrics(`hookwheel_unhealthy_endpoints{health="degraded",partition="0"} 0`)
}

// collector takes OTLP over HTTP.
type collector struct {
	url string

	mu    sync.Mutex
	raw   string
	spans []*tracev1.Span
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request tracev1.TracesData // It has the encoding of an export request.
		body, err := io.ReadAll(r.Body)
		if err != nil || proto.Unmarshal(body, &request) != nil {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.raw += string(body)
		for _, resource := range request.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				c.spans = append(c.spans, scope.Spans...)
			}
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// children describes the spans under one, in order of their descriptions, and returns the last.
func (c *collector) children(traceID, parentID string) (described []string, last *tracev1.Span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, span := range c.spans {
		if hex.EncodeToString(span.TraceId) != traceID || hex.EncodeToString(span.ParentSpanId) != parentID {
			continue
		}
		text := span.Name
		for _, attribute := range span.Attributes {
			if attribute.Key == "http.response.status_code" {
				text += fmt.Sprint(" ", attribute.Value.GetIntValue())
			}
		}
		if span.Status.GetCode() == tracev1.Status_STATUS_CODE_ERROR {
			text += " error"
		}
		described, last = append(described, text), span
	}
	slices.Sort(described)
	return described, last
}

const callerSpan = "00f067aa0ba902b7"

func traceOf(n int) string { return fmt.Sprintf("%032x", n) }

func traceparent(n int, flags string) string {
	return "00-" + traceOf(n) + "-" + callerSpan + "-" + flags
}

// await waits until a caller's trace has one acceptance with these spans under it.
func (c *collector) await(t *testing.T, trace int, want ...string) {
	t.Helper()
	eventually(t, func() error {
		top, accept := c.children(traceOf(trace), callerSpan)
		got, _ := c.children(traceOf(trace), hex.EncodeToString(accept.GetSpanId()))
		if len(top) != 1 || accept.Name != "accept" || !slices.Equal(got, want) {
			return fmt.Errorf("trace %d has %q and under it %q, want %q", trace, top, got, want)
		}
		return nil
	})
}

func TestTracesFollowAnEventAcrossARestart(t *testing.T) {
	n, spans := layOut(t, 1)[0], newCollector(t)
	n.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + spans.url, "OTEL_BSP_SCHEDULE_DELAY=10"}
	n.restart()
	n.ok("project update default --allow-http --allow-network 127.0.0.0/8")
	ingestURL := n.channel("in --partition 0")
	var failed sync.Map
	out := listen(t, func(a *arrival) string {
		if _, again := failed.LoadOrStore(a.event(), true); !again && a.body == "private-body" {
			return answer(http.StatusInternalServerError, "private-answer")
		}
		return answer(http.StatusOK, "")
	})
	n.ok("endpoint create out --channel in --partition 1 --paused --retry-schedule 1s --url", out.url+"/private-path")

	traced := n.send(ingestURL, "private-body", "traceparent: "+traceparent(1, "01"), "X-Secret: private-header")
	unsampled := n.send(ingestURL, "{}", "traceparent: "+traceparent(2, "00"))
	plain := n.send(ingestURL, "{}")
	spans.await(t, 1, "commit")
	n.restart()
	n.ok("endpoint resume out")
	spans.await(t, 1, "attempt 200", "attempt 500 error", "commit")
	for event, want := range map[string]string{traced: traceparent(1, "01"), unsampled: traceparent(2, "00"), plain: ""} {
		if got := out.await(event, 1).header("traceparent"); got != want {
			t.Errorf("the recipient got the traceparent %q, want %q", got, want)
		}
	}

	for i, call := range [][2]string{
		{"/v1/channels/in/events", `{}`},
		{"/v1/events", `{"events": [{"channel": "in", "json": {}}]}`},
		{"/v1/jobs", fmt.Sprintf(`{"url": %q}`, out.url+"/private-path")},
	} {
		status, answer, err := n.post(n.DataURL()+call[0], []byte(call[1]),
			"Authorization: Bearer "+n.adminKey, "Content-Type: application/json", "traceparent: "+traceparent(3+i, "01"))
		if err != nil || status/100 != 2 {
			t.Fatalf("%s: %d %s, %v", call[0], status, answer, err)
		}
		spans.await(t, 3+i, "attempt 200", "commit")
	}

	if got, _ := spans.children(traceOf(2), callerSpan); got != nil {
		t.Errorf("a trace that its caller did not sample has %q", got)
	}
	spans.mu.Lock()
	defer spans.mu.Unlock()
	if !strings.Contains(spans.raw, traced) {
		t.Errorf("no span names %s", traced)
	}
	for _, secret := range []string{"private-", n.adminKey, ingestURL[strings.LastIndexByte(ingestURL, '/')+1:]} {
		if strings.Contains(spans.raw, secret) {
			t.Errorf("the collector got %q", secret)
		}
	}
}
