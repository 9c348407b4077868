package history

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Jobs lists jobs.
func (c *Client) Jobs(ctx context.Context, project ids.ID, filter *hookwheelv1.JobFilter, paging Paging) (page Page[*hookwheelv1.Job], err error) {
	selection, err := compileJobs(project, filter)
	if err != nil {
		return page, err
	}
	selection.Range = paging.narrow(selection.Range)
	jobs, err := c.deliveries(ctx, &record.DeliveryQuery{Selection: selection, WithJobs: true}, paging.Size)
	show := c.presenter(project)
	for _, item := range jobs.Items {
		page.Items = append(page.Items, show.job(item))
	}
	page.Next = jobs.Next
	return page, err
}

// deliveryOfJob returns the id of a job's first delivery.
func deliveryOfJob(job ids.ID) ids.ID { return job.Derive(0, job.Partition()) }

// Job returns one job.
func (c *Client) Job(ctx context.Context, project, id ids.ID) (*hookwheelv1.Job, error) {
	selection := &record.DeliverySelection{Project: project[:], JobsOnly: true, NewestOfJobs: true, Ids: [][]byte{deliveryOfJob(id).Bytes()}}
	jobs, err := c.deliveries(ctx, &record.DeliveryQuery{Selection: selection, WithJobs: true}, 1)
	if err != nil {
		return nil, err
	}
	if len(jobs.Items) == 0 {
		return nil, ErrNotFound
	}
	return c.presenter(project).job(jobs.Items[0]), nil
}

// CancelJob cancels a job if it is pending, and returns it.
func (c *Client) CancelJob(ctx context.Context, project, id ids.ID) (*hookwheelv1.Job, error) {
	// Reading first also makes sure that the id is a job's, and not an event's.
	job, err := c.Job(ctx, project, id)
	if err != nil || job.Delivery.Status != pending {
		return job, err
	}
	delivery, _ := ids.Delivery.Parse(job.Delivery.Id)
	command := &record.Command{Kind: &record.Command_End{End: &record.End{
		Project:    project[:],
		Deliveries: [][]byte{delivery[:]},
		Status:     canceled,
		Reason:     hookwheelv1.StatusReason_STATUS_REASON_CANCELED,
		TimeMs:     c.Clock.Now().UnixMilli(),
	}}}
	if err := c.propose(ctx, id.Partition(), command); err != nil {
		return nil, err
	}
	return c.Job(ctx, project, id)
}
