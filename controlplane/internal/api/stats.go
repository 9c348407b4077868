package api

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	defaultTroubled = 20
	maxReports      = 100
)

type statsService struct{ *Server }

func (s statsService) GetActivity(ctx context.Context, request *hookwheelv1.GetActivityRequest) (*hookwheelv1.GetActivityResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	return s.config.Plane.History.Activity(ctx, project.ID, request)
}

func (s statsService) ListTroubledEndpoints(ctx context.Context, request *hookwheelv1.ListTroubledEndpointsRequest) (*hookwheelv1.ListTroubledEndpointsResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	limit, err := readLimit(request.Limit, defaultTroubled, maxReports)
	if err != nil {
		return nil, err
	}
	return s.config.Plane.History.Troubled(ctx, project.ID, limit)
}

func (s statsService) BatchGetEndpointStats(ctx context.Context, request *hookwheelv1.BatchGetEndpointStatsRequest) (*hookwheelv1.BatchGetEndpointStatsResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	if err := checkCount("endpoints", request.Endpoints, maxReports); err != nil {
		return nil, err
	}
	endpoints := make([]*routing.Endpoint, len(request.Endpoints))
	for i, ref := range request.Endpoints {
		if endpoints[i], err = s.endpoint(ctx, project, ref); err != nil {
			return nil, fmt.Errorf("endpoints: %w", err)
		}
	}
	reports, err := s.config.Plane.History.Reports(ctx, endpoints)
	return &hookwheelv1.BatchGetEndpointStatsResponse{Endpoints: reports}, err
}

func (s statsService) ListDeadLetterGroups(ctx context.Context, request *hookwheelv1.ListDeadLetterGroupsRequest) (*hookwheelv1.ListDeadLetterGroupsResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	limit, err := readLimit(request.Limit, defaultPageSize, maxPageSize)
	if err != nil {
		return nil, err
	}
	// An id is taken as it is, since dead letters outlive their endpoint.
	only, isID := ids.Endpoint.Parse(request.Endpoint)
	if !isID && request.Endpoint != "" {
		endpoint, err := s.endpoint(ctx, project, request.Endpoint)
		if err != nil {
			return nil, err
		}
		only = endpoint.ID
	}
	return s.config.Plane.History.DeadLetterGroups(ctx, project.ID, only, limit)
}

func readLimit(requested int32, fallback, most int) (int, error) {
	if requested < 0 || int(requested) > most {
		return 0, invalid("limit", "must be from 1 to %d, not %d", most, requested)
	}
	return cmp.Or(int(requested), fallback), nil
}
