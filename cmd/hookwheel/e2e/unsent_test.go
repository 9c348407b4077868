package e2e

import "testing"

func TestCommandsSayWhatWasNotSent(t *testing.T) {
	n, to := startNode(t), listen(t, always(200))
	url := n.channel("in")
	n.ok("endpoint create waiting --channel in --paused --url", to.url)
	n.ok("endpoint create off --channel in --disabled --url", to.url)
	n.ok("endpoint create picky --channel in --filter query.plan=='pro' --url", to.url)
	event := n.send(url, "x")
	n.awaitCount(1, "--status skipped")

	wantLines(t, n.ok("event get", event), "NOT MATCHED WHY", `picky Its filter reads query\.plan, which is absent from the event\.`)
	wantLines(t, n.ok("replay create --status pending --dry-run"), "selected 1", "pending 1")
	wantLines(t, n.ok("replay create --status pending --reason hurry"), "status completed", "created 0", "pending 1")
	n.fails(1, "all of its deliveries were skipped", "replay create --status skipped --reason again")
	n.fails(1, "must be an exact type or end in .*", "event list --type order*")
}
