package api

import (
	"context"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (s endpointService) GetEndpointStats(ctx context.Context, request *hookwheelv1.GetEndpointStatsRequest) (*hookwheelv1.GetEndpointStatsResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	endpoint, err := s.endpoint(ctx, project, request.Id)
	if err != nil {
		return nil, err
	}
	stats, err := s.config.Plane.History().Stats(ctx, endpoint)
	return &hookwheelv1.GetEndpointStatsResponse{Stats: stats}, historyError(err)
}
