package dataplane

import (
	"context"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// auditLimit is how long the canceling of a job waits for its audit entry.
const auditLimit = 5 * time.Second

// CancelAuditor records that a key cancels a job.
type CancelAuditor func(ctx context.Context, key *routing.Key, project, job ids.ID) error

// CancelJob implements ingest.Store. The audit entry comes first. If it cannot be
// stored the job is canceled all the same, since it would otherwise be sent for
// want of a control plane.
func (s store) CancelJob(ctx context.Context, key *routing.Key, project, id ids.ID) (*hookwheelv1.Job, error) {
	job, err := s.Job(ctx, project, id)
	if err != nil || job.Delivery.Status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING {
		return job, err
	}
	if s.audit != nil {
		limited, cancel := context.WithTimeout(ctx, auditLimit)
		defer cancel()
		if err := s.audit(limited, key, project, id); err != nil {
			s.plane.logger.Warn("canceling a job whose audit entry may be missing",
				"job", ids.Job.Format(id), "key", ids.Key.Format(key.ID), "key_name", key.Name, "error", err)
		}
	}
	return s.Client.CancelJob(ctx, project, id)
}
