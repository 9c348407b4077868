package mask

import (
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestAViewerSeesABatchsReservedHeadersAndNoCustomOne(t *testing.T) {
	details := &hookwheelv1.AttemptDetails{RequestHeaders: fields(
		"Content-Type: application/json", "X-Batch-Size: hush", "X-Timestamp: hush", "Retryx-Batch-Size: 3", "Retryx-Timestamp: 1800000000",
	)}
	(&Reader{Delivery: &hookwheelv1.Delivery{Id: "dlv_1", Event: "evt_1"}}).Mask(details)
	for i, want := range []string{"application/json", Masked, Masked, "3", "1800000000"} {
		if got := details.RequestHeaders[i]; string(got.Value) != want {
			t.Errorf("%s is %q, want %q", got.Name, got.Value, want)
		}
	}
}
