package api

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// auditPages marks the page tokens of the audit log, whose entries have no id.
const auditPages ids.Kind = "audit_"

type auditService struct{ *Server }

func (s auditService) ListAuditEntries(ctx context.Context, request *hookwheelv1.ListAuditEntriesRequest) (*hookwheelv1.ListAuditEntriesResponse, error) {
	filter := request.Filter
	period, err := readPeriod(auditPages, request, filter.GetSince(), filter.GetUntil())
	if err != nil {
		return nil, err
	}
	if longest := max(len(filter.GetActors()), len(filter.GetActions()), len(filter.GetObjects())); longest > query.MaxFilterItems {
		return nil, invalid("filter", "a list may have at most %d items, not %d", query.MaxFilterItems, longest)
	}
	response := new(hookwheelv1.ListAuditEntriesResponse)
	return response, s.view(ctx, request.Project, func(scope *catalog.Scope) error {
		page := scope.AuditEntries(period, filter)
		for _, entry := range page.Items {
			response.AuditEntries = append(response.AuditEntries, &hookwheelv1.AuditEntry{
				CreateTime: entry.Time, Actor: entry.Actor, ActorKey: entry.ActorKey, Action: entry.Action,
				Object: entry.Object, ObjectName: entry.ObjectName, Fields: entry.Fields, Reason: entry.Reason, Selection: entry.Selection,
			})
		}
		response.NextPageToken = pageToken(auditPages, page.Next)
		return nil
	})
}

func readPeriod(kind ids.Kind, request pageRequest, since, until *timestamppb.Timestamp) (period catalog.Period, err error) {
	if since != nil {
		period.Since = since.AsTime()
	}
	if until != nil {
		if period.Until = until.AsTime(); period.Until.Before(period.Since) {
			return period, invalid("filter.until", "must not be before since")
		}
	}
	period.Size, period.Before, err = readPage(kind, request)
	return period, err
}
