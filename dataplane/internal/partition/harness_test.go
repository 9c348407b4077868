package partition_test

import (
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/partitiontest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	pending   = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING
	succeeded = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED
	dead      = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD
	canceled  = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED
	skipped   = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED
)

var (
	project = ids.ID{1}
	channel = ids.ID{2}
	epoch   = time.UnixMilli(1_800_000_000_000)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *testReplica) delivery(id ids.ID) *record.Delivery {
	r.t.Helper()
	delivery, err := r.Delivery(project, id)
	must(r.t, err)
	return delivery
}

func acceptCommand(id ids.ID, key, payload string, recipients ...*record.Recipient) *record.Command {
	return &record.Command{Kind: &record.Command_Accept{Accept: &record.Accept{
		Project: project[:],
		Id:      id[:],
		Event: &record.Event{
			Channel:           channel[:],
			IdempotencyKey:    key,
			PayloadDeadlineMs: id.Time().Add(time.Hour).UnixMilli(),
			HistoryDeadlineMs: id.Time().Add(2 * time.Hour).UnixMilli(),
			PayloadBytes:      uint32(len(payload)),
		},
		LastChunk:   []byte(payload),
		ContentHash: []byte(payload),
		Recipients:  recipients,
	}}}
}

func outcomeCommand(id ids.ID, number int, status hookwheelv1.DeliveryStatus) *record.Command {
	attempt := &record.Attempt{StartUs: id.Time().UnixMicro(), DurationUs: 5}
	if status != succeeded {
		attempt.ErrorClass = hookwheelv1.ErrorClass_ERROR_CLASS_STATUS
	}
	return &record.Command{Kind: &record.Command_Outcome{Outcome: &record.Outcome{
		Project: project[:], Delivery: id[:], Number: uint32(number), Attempt: attempt, Details: []byte("details"),
		Status: status, TimeMs: id.UnixMilli() + int64(number),
	}}}
}

func cancelCommand(id ids.ID) *record.Command {
	return &record.Command{Kind: &record.Command_End{End: &record.End{Project: project[:], Deliveries: [][]byte{id[:]}, Status: canceled}}}
}

// testReplica is a replica with short forms for the tests' one project.
type testReplica struct {
	*partitiontest.Replica
	t *testing.T
}

func newTestReplica(t *testing.T, number uint16) *testReplica {
	return &testReplica{partitiontest.NewReplica(t, number), t}
}
