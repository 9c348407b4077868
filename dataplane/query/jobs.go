package query

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/present"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Jobs lists jobs.
func (r *Reader) Jobs(ctx context.Context, project ids.ID, filter *hookwheelv1.JobFilter, paging Paging) (page Page[*hookwheelv1.Job], err error) {
	selection, err := compileJobs(project, filter)
	if err != nil {
		return page, err
	}
	selection.Range = paging.narrow(selection.Range)
	jobs, err := r.deliveries(ctx, &record.DeliveryQuery{Selection: selection, WithJobs: true}, paging.Size)
	return showPage(jobs, r.presenter(project).Job), err
}

// Job returns one job.
func (r *Reader) Job(ctx context.Context, project, id ids.ID) (*hookwheelv1.Job, error) {
	item, err := r.job(ctx, project, id)
	if err != nil {
		return nil, err
	}
	return r.presenter(project).Job(item), nil
}

// JobPayload returns a job's request without its URL, or that it has expired.
func (r *Reader) JobPayload(ctx context.Context, project, id ids.ID) (*hookwheelv1.GetJobPayloadResponse, error) {
	item, err := r.job(ctx, project, id)
	if err != nil {
		return nil, err
	}
	payload, err := r.payload(ctx, &record.Item{Id: id[:], Event: item.Event})
	switch {
	case err != nil:
		return nil, err
	case payload == nil:
		return &hookwheelv1.GetJobPayloadResponse{Expired: true}, nil
	}
	return &hookwheelv1.GetJobPayloadResponse{Payload: present.Payload(payload)}, nil
}

func (r *Reader) job(ctx context.Context, project, id ids.ID) (*record.Item, error) {
	firstDelivery := id.Derive(0, id.Partition())
	selection := &record.DeliverySelection{Project: project[:], JobsOnly: true, NewestOfJobs: true, Ids: [][]byte{firstDelivery[:]}}
	jobs, err := r.deliveries(ctx, &record.DeliveryQuery{Selection: selection, WithJobs: true}, 1)
	if err != nil {
		return nil, err
	}
	if len(jobs.Items) == 0 {
		return nil, ErrNotFound
	}
	return jobs.Items[0], nil
}
