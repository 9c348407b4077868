package api

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// jobService ignores channels, because jobs have none and authz refuses confined keys.
type jobService struct{ *Server }

func jobRef(project, id string) historyRef {
	return historyRef{noun: "job", kind: ids.Job, project: project, field: "id", value: id}
}

func (s jobService) GetJob(ctx context.Context, request *hookwheelv1.GetJobRequest) (*hookwheelv1.GetJobResponse, error) {
	job, err := readHistory(ctx, s.Server, jobRef(request.Project, request.Id), func(ctx context.Context, scope query.Scope, id ids.ID) (*hookwheelv1.Job, error) {
		return s.config.Plane.History.Job(ctx, scope.Project, id)
	})
	return &hookwheelv1.GetJobResponse{Job: job}, err
}

func (s jobService) GetJobPayload(ctx context.Context, request *hookwheelv1.GetJobPayloadRequest) (*hookwheelv1.GetJobPayloadResponse, error) {
	return readHistory(ctx, s.Server, jobRef(request.Project, request.Id), func(ctx context.Context, scope query.Scope, id ids.ID) (*hookwheelv1.GetJobPayloadResponse, error) {
		return s.config.Plane.History.JobPayload(ctx, scope.Project, id)
	})
}

func (s jobService) ListJobs(ctx context.Context, request *hookwheelv1.ListJobsRequest) (*hookwheelv1.ListJobsResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	paging, err := readPaging(ids.Job, request)
	if err != nil {
		return nil, err
	}
	page, err := s.config.Plane.History.Jobs(ctx, project.ID, request.Filter, paging)
	return &hookwheelv1.ListJobsResponse{Jobs: page.Items, NextPageToken: historyToken(ids.Job, page.Next)}, err
}
