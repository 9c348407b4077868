package api

import (
	"context"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (s endpointService) PreviewEndpoint(ctx context.Context, request *hookwheelv1.PreviewEndpointRequest) (*hookwheelv1.PreviewEndpointResponse, error) {
	saved, err := s.endpointIn(ctx, request.Project, request.Id)
	if err != nil {
		return nil, err
	}
	if err := catalog.CheckTrial(ctx, saved.Project, &hookwheelv1.Endpoint{Filter: request.Filter, Transform: request.Transform}); err != nil {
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
	return readHistory(ctx, s.Server, event, func(ctx context.Context, scope query.Scope, id ids.ID) (*hookwheelv1.PreviewEndpointResponse, error) {
		return s.config.Plane.Explainer.Preview(ctx, scope, id, &tried)
	})
}
