package sched

import "testing"

func TestABatchLimitFindsWhatARecipientTakesAndRecovers(t *testing.T) {
	const configured, taken, requests = 1 << 20, 100_000, 10_000
	var limit BatchLimit
	refused, smallest := 0, configured
	for range requests {
		bytes := limit.Bytes(configured)
		if smallest = min(smallest, bytes); bytes > taken {
			limit.Refused(bytes)
			refused++
		} else {
			limit.Succeeded()
		}
	}
	if refused > requests/200 || smallest < taken/2 {
		t.Errorf("%d requests were refused, and the smallest had %d bytes", refused, smallest)
	}
	for range 2 * mostPatience {
		limit.Succeeded()
	}
	if got := limit.Bytes(configured); got != configured {
		t.Errorf("the limit has recovered only to %d", got)
	}
}

func TestBatchGrowthGoesByTheLastBatch(t *testing.T) {
	var growth BatchGrowth
	growth.Learn(10, 10_000, 40_000)
	if got := growth.Estimate(5, 5000); got < 19_999 || got > 20_000 {
		t.Errorf("half of the last batch is estimated at %d bytes", got)
	}
}
