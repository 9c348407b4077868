package e2e

import (
	"strings"
	"testing"
)

func TestReplayOnATerminalSendsTheSameBytes(t *testing.T) {
	n := startNode(t)
	const body = "{ \"z\":1, \"u\": \"a\\/b\", \"e\": \"\\u00e9\" }\n"
	url, out := n.channel("in"), listen(t, always(200))
	n.ok("endpoint create out --channel in --url", out.url)
	event := n.send(url+"/a%2Fb?x=%20", body, "X-Origin: shop")
	first := out.await(event, 1)
	n.awaitCount(1, "--status succeeded")
	n.restart()

	shown := n.onTerminal("", "replay create --status succeeded --reason", "again\x1b[2J")
	if shown.code != 0 || !strings.Contains(shown.stdout, "] 1 of 1") || strings.Contains(shown.stdout, "again\x1b") {
		t.Errorf("want a progress bar and an escaped reason, got %#v", shown)
	}
	second := out.await(event, 2)
	if second.body != body || second.line != first.line || second.header("X-Origin") != "shop" || second.header("Retryx-Delivery-Id") == first.header("Retryx-Delivery-Id") {
		t.Errorf("the replay sent %+v after %+v", second, first)
	}
}
