package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// auditTimeout is how long the canceling of a job waits for its audit entry.
const auditTimeout = 5 * time.Second

// ErrNotPending is why Retry refuses a delivery that has ended.
var ErrNotPending = errors.New("only a pending delivery can be retried")

// Retry makes a pending delivery due now, and returns it. Once the delivery is known
// to be pending it calls approve, and changes nothing if that fails.
func (s *Service) Retry(ctx context.Context, scope query.Scope, id ids.ID, approve func() error) (*hookwheelv1.Delivery, error) {
	delivery, err := s.History.Delivery(ctx, scope, id)
	channel, _ := ids.Channel.Parse(delivery.GetChannel())
	switch {
	case err != nil:
		return nil, err
	case !scope.HasChannel(channel): // A confined caller may only read its endpoint's tests.
		return nil, query.ErrNotFound
	case delivery.Status != pending:
		return nil, fmt.Errorf("%w, and this one has the status %v; replay it instead", ErrNotPending, delivery.Status)
	case delivery.StatusReason == hookwheelv1.StatusReason_STATUS_REASON_HANDOFF:
		return nil, fmt.Errorf("%w: the delivery has yet to reach partition %d", query.ErrUnavailable, id.Partition())
	}
	if err := approve(); err != nil {
		return nil, err
	}
	retry := &record.Retry{Project: scope.Project[:], Delivery: id[:], Attempts: uint32(len(delivery.Attempts)), DueMs: s.Clock.Now().UnixMilli()}
	if err := s.Partitions.Propose(ctx, id.Partition(), &record.Command{Kind: &record.Command_Retry{Retry: retry}}); err != nil {
		return nil, err
	}
	return s.History.Delivery(ctx, scope, id)
}

// CancelJob cancels a job if it is pending, and returns it. The audit entry is stored
// first. If that fails the job is still canceled, since otherwise an outage of the
// control plane would cause it to be sent.
func (s *Service) CancelJob(ctx context.Context, key *routing.Key, project, id ids.ID) (*hookwheelv1.Job, error) {
	// Reading first also makes sure that the id is a job's, and not an event's.
	job, err := s.History.Job(ctx, project, id)
	if err != nil || job.Delivery.Status != pending {
		return job, err
	}
	if s.AuditCancel != nil {
		limited, cancel := context.WithTimeout(ctx, auditTimeout)
		defer cancel()
		if err := s.AuditCancel(limited, key, project, id); err != nil {
			s.Logger.Warn("canceling a job whose audit entry may be missing",
				"job", ids.Job.Format(id), "key", ids.Key.Format(key.ID), "key_name", key.Name, "error", err)
		}
		// A replay may have given the job a newer delivery while the entry was being stored.
		if job, err = s.History.Job(ctx, project, id); err != nil || job.Delivery.Status != pending {
			return job, err
		}
	}
	delivery, _ := ids.Delivery.Parse(job.Delivery.Id)
	end := s.cancellation(project, [][]byte{delivery[:]})
	if err := s.Partitions.Propose(ctx, id.Partition(), &record.Command{Kind: &record.Command_End{End: end}}); err != nil {
		return nil, err
	}
	return s.History.Job(ctx, project, id)
}
