package e2e

import (
	"net/http"
	"testing"
)

func TestUsageAndLimits(t *testing.T) {
	n := startNode(t)
	ingestURL := n.channel("in")
	n.ok("endpoint create out --channel in --store-response=false --url", listen(t, always(http.StatusOK)).url)
	asOperator := " --key " + n.ok("key create ops --role operator")
	n.fails(1, "monthly_traffic_limit_bytes", "project update --monthly-traffic-limit-bytes 5"+asOperator)
	n.fails(1, "ingest_limit_per_second", "project update --ingest-limit-per-second 5"+asOperator)
	n.ok("project update default --monthly-traffic-limit-bytes 5")

	n.awaitDelivery(n.send(ingestURL, "1234567"), 1)
	if status, answer, err := n.post(ingestURL, []byte("more")); status != http.StatusTooManyRequests {
		t.Fatalf("past the limit: %d %s, %v", status, answer, err)
	}
	wantLines(t, n.ok("usage --since 1d"+asOperator), `total 1 0 1 7`)
	n.fails(1, "until: must be after since", "usage --since 1d --until 2d")
}
