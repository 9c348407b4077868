package catalog

import (
	"context"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// AuditJobCancel records that a key cancels a job through the data plane.
func (c *Catalog) AuditJobCancel(ctx context.Context, key *routing.Key, project, job ids.ID) error {
	return c.UpdateAs(ctx, ActorOf(key), ids.Project.Format(project), func(scope *Scope) error {
		return scope.Audit(&record.AuditEntry{Action: "job.cancel", Object: ids.Job.Format(job)})
	})
}
