package api

import (
	"context"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (s projectService) GetUsage(ctx context.Context, request *hookwheelv1.GetUsageRequest) (*hookwheelv1.GetUsageResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	return s.config.Plane.History().Usage(ctx, project, request)
}
