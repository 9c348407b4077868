package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// cancelLimit is how long CancelDeliveries waits for its work.
const cancelLimit = 10 * time.Second

func (s deliveryService) RetryDelivery(ctx context.Context, request *hookwheelv1.RetryDeliveryRequest) (*hookwheelv1.RetryDeliveryResponse, error) {
	if err := checkLength("reason", request.Reason, maxReasonBytes); err != nil {
		return nil, err
	}
	// The entry comes first, so that no retry goes unrecorded.
	audit := func() error {
		return s.update(ctx, request.Project, func(scope *catalog.Scope) error {
			return scope.Audit(&record.AuditEntry{Action: "delivery.retry", Object: request.Id, Reason: request.Reason})
		})
	}
	ref := historyRef{noun: "delivery", kind: ids.Delivery, project: request.Project, field: "id", value: request.Id}
	delivery, err := readHistory(ctx, s.Server, ref, func(ctx context.Context, scope query.Scope, id ids.ID) (*hookwheelv1.Delivery, error) {
		return s.config.Plane.Operations.Retry(ctx, scope, id, audit)
	})
	return &hookwheelv1.RetryDeliveryResponse{Delivery: delivery}, err
}

func (s deliveryService) CancelDeliveries(ctx context.Context, request *hookwheelv1.CancelDeliveriesRequest) (*hookwheelv1.CancelDeliveriesResponse, error) {
	err := cmp.Or(checkCancelFilter(request.Filter), checkLength("reason", request.Reason, maxReasonBytes), checkLength("request_id", request.RequestId, maxRequestIDBytes))
	if err != nil {
		return nil, err
	}
	draft := &record.Operation{Cancels: true, Settings: &hookwheelv1.Replay{Selection: &hookwheelv1.Replay_Filter{Filter: request.Filter}, Reason: request.Reason}}
	scope, err := s.resolveSelection(ctx, request.Project, draft)
	if err != nil {
		return nil, err
	}
	if request.DryRun {
		counted, err := s.dryRun(ctx, scope, draft)
		return &hookwheelv1.CancelDeliveriesResponse{Canceled: counted.GetSelected(), Finished: !counted.GetSelecting()}, err
	}
	operation, _, err := s.start(ctx, scope.Project, draft, request.RequestId)
	if err != nil {
		return nil, err
	}
	s.follow(ctx, operation, cancelLimit)
	return &hookwheelv1.CancelDeliveriesResponse{Canceled: operation.Canceled, Finished: isOver(operation)}, nil
}

func checkCancelFilter(filter *hookwheelv1.DeliveryFilter) error {
	switch {
	case proto.Size(filter) == 0:
		return invalid("filter", "is empty; to cancel all that is pending, name that status")
	case filter.Unresolved:
		return invalid("filter.unresolved", "selects dead deliveries, and only pending ones can be canceled")
	case len(filter.Statuses) > 0 && !slices.Contains(filter.Statuses, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING):
		return invalid("filter.statuses", "only pending deliveries can be canceled")
	}
	return nil
}
