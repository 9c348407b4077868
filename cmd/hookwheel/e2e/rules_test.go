package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestFiltersAndTransforms(t *testing.T) {
	n := startNode(t)
	ingestURL := n.channel("in")
	to := listen(t, always(http.StatusOK))
	script := writeFile(t, "\uFEFF\r\nfunction transform(event) {\r\n  event.body = {text: `order ${event.body.order.id}`}\r\n  return event\r\n}\r\n")
	n.fails(1, "filter: line 1, column 12", "endpoint create chat --channel in --url", to.url, "--filter", "body.total = 5")
	n.ok("endpoint create chat --channel in --url", to.url, "--filter", "body.total > 5", "--transform-file", script)

	event := n.send(ingestURL, `{"total": 6, "order": {"id": 9007199254740993}}`)
	const want = `{"text":"order 9007199254740993"}`
	if got := to.await(event, 1).body; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := n.ok("endpoint preview chat " + event); !strings.HasPrefix(got, "POST /") || !strings.HasSuffix(got, want) {
		t.Errorf("the preview is %q", got)
	}
	wantLines(t, n.ok("endpoint preview chat "+event+" --filter-file", writeFile(t, "body.total > 5 &&\n  body.total > 9\n")), `Nothing would be sent: .*`)

	broken := n.send(ingestURL, `{"total": 7}`)
	n.awaitCount(1, "--status dead")
	wantLines(t, n.ok("delivery get "+n.awaitDelivery(broken, 0).GetId()), `status_reason transform_error`, `status_detail line 3, .*TypeError.*`)
	n.fails(1, "the transform failed: line 3", "endpoint preview chat "+broken)
}
