package api

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (s deliveryService) DismissDeliveries(ctx context.Context, request *hookwheelv1.DismissDeliveriesRequest) (*hookwheelv1.DismissDeliveriesResponse, error) {
	switch filter := request.Filter; {
	case proto.Size(filter) == 0:
		return nil, invalid("filter", "is empty; to dismiss all dead letters, set unresolved")
	case len(filter.Statuses) > 0 && !slices.Contains(filter.Statuses, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD):
		return nil, invalid("filter.statuses", "only dead deliveries can be dismissed")
	case strings.TrimSpace(request.Reason) == "" && !request.DryRun:
		return nil, invalid("reason", "is required, so that others can see why these were not sent")
	}
	dismissed, finished, err := s.runBulk(ctx, request, &record.Operation{Dismisses: true})
	return &hookwheelv1.DismissDeliveriesResponse{Dismissed: dismissed, Finished: finished}, err
}
