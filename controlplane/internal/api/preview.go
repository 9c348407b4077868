package api

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (s endpointService) PreviewEndpoint(ctx context.Context, request *hookwheelv1.PreviewEndpointRequest) (*hookwheelv1.PreviewEndpointResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	saved, err := s.endpoint(ctx, project, request.Id)
	if err != nil {
		return nil, err
	}
	if err := catalog.CheckTrial(ctx, project.ID, &hookwheelv1.Endpoint{Filter: request.Filter, Transform: request.Transform}); err != nil {
		return nil, err
	}
	tried := *saved
	if request.Filter != nil {
		tried.Filter = request.GetFilter()
	}
	if request.Transform != nil {
		tried.Transform = request.GetTransform()
	}

	event := eventRef(request.Project, request.Event)
	event.field = "event"
	response, err := readHistory(ctx, s.Server, event, func(ctx context.Context, scope query.Scope, id ids.ID) (*hookwheelv1.PreviewEndpointResponse, error) {
		return s.config.Plane.Explainer.Preview(ctx, scope, id, &tried)
	})
	if errors.Is(err, query.ErrPayloadExpired) {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err.Error())
	}
	return response, err
}
