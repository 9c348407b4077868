package replay

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestRetryMakesOnlyAnApprovedPendingDeliveryDue(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		scope, endpoint := query.Scope{Project: f.project}, f.endpoint(1)
		approve, refusal := func() error { return nil }, errors.New("refused")

		f.handoffsPaused.Store(true)
		_, deliveries := f.publish(endpoint)
		id := deliveries[0]
		if _, err := f.service.Retry(t.Context(), scope, id, approve); !errors.Is(err, query.ErrUnavailable) {
			t.Errorf("in a hand-off: got %v", err)
		}
		f.resumeHandoffs()

		failure := f.Outcome(f.project, id, 1, 500, pending)
		failure.TimeMs = f.Clock.Now().Add(time.Hour).UnixMilli()
		f.Apply(1, &record.Command{Kind: &record.Command_Outcome{Outcome: failure}})
		_, err := f.service.Retry(t.Context(), scope, id, func() error { return refusal })
		if due := f.list(withID(id))[0].NextAttemptTime.AsTime(); !errors.Is(err, refusal) || due.UnixMilli() != failure.TimeMs {
			t.Errorf("without approval: got %v, and it is due at %v", err, due)
		}
		if got, err := f.service.Retry(t.Context(), scope, id, approve); err != nil || !got.NextAttemptTime.AsTime().Equal(f.Clock.Now()) {
			t.Errorf("got {%v}, %v", got, err)
		}

		f.Apply(1, &record.Command{Kind: &record.Command_Outcome{Outcome: f.Outcome(f.project, id, 2, 500, dead)}})
		if _, err := f.service.Retry(t.Context(), scope, id, approve); !errors.Is(err, ErrNotPending) {
			t.Errorf("after its end: got %v", err)
		}
	})
}

func TestCancelJobAuditsOnceAndGoesOnIfThatFails(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		job, _ := f.job()
		event, _ := f.publish(f.endpoint(0))
		key, audits := new(routing.Key), 0
		f.service.AuditCancel = func(context.Context, *routing.Key, ids.ID, ids.ID) error {
			audits++
			f.requireCount(withStatus(canceled), 0)
			return errors.New("no control plane")
		}

		if _, err := f.service.CancelJob(t.Context(), key, f.NewID(0), job); !errors.Is(err, query.ErrNotFound) {
			t.Errorf("from another project: got %v", err)
		}
		if _, err := f.service.CancelJob(t.Context(), key, f.project, event); !errors.Is(err, query.ErrNotFound) {
			t.Errorf("an event as a job: got %v", err)
		}
		for range 2 {
			got, err := f.service.CancelJob(t.Context(), key, f.project, job)
			if must(t, err); got.Delivery.Status != canceled || got.Delivery.StatusReason != hookwheelv1.StatusReason_STATUS_REASON_CANCELED || audits != 1 {
				t.Errorf("got {%v} after %d audit entries", got, audits)
			}
		}
	})
}
