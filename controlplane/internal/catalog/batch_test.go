package catalog

import (
	"errors"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestBatchesNeedAClusterOfUpgradedNodes(t *testing.T) {
	f := newFixture(t)
	f.change(addEndpoint("warehouse"))
	turnOn := editEndpoint("warehouse", &hookwheelv1.Endpoint{Batch: &hookwheelv1.Batch{}})
	f.table.SetClusterVersion(routing.FirstVersion)
	if refused, ok := errors.AsType[*routing.FieldError](f.try(turnOn)); !ok || refused.Field != "batch" {
		t.Fatalf("got %v", refused)
	}
	f.table.SetClusterVersion(routing.VersionBatches)
	f.change(turnOn)
	if got := f.routedEndpoint("warehouse").Batch; got == nil || *got != (routing.Batch{MaxEvents: 100, MaxBytes: 1 << 20}) {
		t.Errorf("got %v", got)
	}
}
