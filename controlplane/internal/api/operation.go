package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/replay"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// This file has what replays, bulk cancels and dismissals share.

const (
	maxReasonBytes    = 1024
	maxRequestIDBytes = 256
	// partitionWait keeps a partition with no leader from delaying a new operation.
	partitionWait = time.Second
	// bulkLimit is how long a bulk cancel or a dismissal waits for its work.
	bulkLimit = 10 * time.Second
)

func formatIDs(kind ids.Kind, list []ids.ID) (texts []string) {
	for _, id := range list {
		texts = append(texts, kind.Format(id))
	}
	return texts
}

// resolveSelection replaces a selection's names with ids and confines it to the caller's
// channels and endpoints, so that it means the same whenever and wherever it runs.
func (s *Server) resolveSelection(ctx context.Context, projectRef string, operation *record.Operation) (query.Scope, error) {
	deliveries, events := operation.Settings.GetFilter(), operation.Settings.GetEventFilter()
	scope, err := s.historyScope(ctx, projectRef, slices.Concat(deliveries.GetChannels(), events.GetChannels()), deliveries.GetEndpoints())
	if err != nil {
		return scope, err
	}
	if events != nil {
		events.Channels = formatIDs(ids.Channel, scope.Channels)
	} else {
		deliveries.Channels, deliveries.Endpoints = formatIDs(ids.Channel, scope.Channels), formatIDs(ids.Endpoint, scope.SelectedEndpoints())
	}
	if len(scope.Endpoints) == 0 {
		operation.OwnedEndpoints = formatIDs(ids.Endpoint, scope.Owned)
	}
	return scope, s.config.Plane.Operations.Check(draftOf(scope, operation))
}

func draftOf(scope query.Scope, operation *record.Operation) *routing.Operation {
	return &routing.Operation{Project: scope.Project, Message: operation.Settings, Owned: scope.Owned, Cancels: operation.Cancels, Dismisses: operation.Dismisses}
}

func (s *Server) dryRun(ctx context.Context, scope query.Scope, operation *record.Operation) (*hookwheelv1.Replay, error) {
	if err := s.checkNamed(ctx, scope.Project, operation.Settings); err != nil {
		return nil, err
	}
	return s.config.Plane.Operations.DryRun(ctx, draftOf(scope, operation))
}

// bulkRequest asks to cancel or dismiss deliveries.
type bulkRequest interface {
	GetProject() string
	GetFilter() *hookwheelv1.DeliveryFilter
	GetReason() string
	GetDryRun() bool
	GetRequestId() string
}

// runBulk carries out a request as the kind of operation that draft is. It returns how many deliveries
// it has changed so far, or in a dry run would.
func (s *Server) runBulk(ctx context.Context, request bulkRequest, draft *record.Operation) (count int64, finished bool, err error) {
	if err := cmp.Or(checkLength("reason", request.GetReason(), maxReasonBytes), checkLength("request_id", request.GetRequestId(), maxRequestIDBytes)); err != nil {
		return 0, false, err
	}
	draft.Settings = &hookwheelv1.Replay{Selection: &hookwheelv1.Replay_Filter{Filter: request.GetFilter()}, Reason: request.GetReason()}
	scope, err := s.resolveSelection(ctx, request.GetProject(), draft)
	if err != nil {
		return 0, false, err
	}
	if request.GetDryRun() {
		counted, err := s.dryRun(ctx, scope, draft)
		return counted.GetSelected(), !counted.GetSelecting(), err
	}
	operation, _, err := s.start(ctx, scope.Project, draft, request.GetRequestId())
	if err != nil {
		return 0, false, err
	}
	s.follow(ctx, operation, bulkLimit)
	return operation.Canceled + operation.Dismissed, isOver(operation), nil
}

// checkNamed refuses an id that names nothing, which would otherwise pass for a
// request with nothing to do.
func (s *Server) checkNamed(ctx context.Context, project ids.ID, settings *hookwheelv1.Replay) error {
	scope, err := s.historyScope(ctx, ids.Project.Format(project), nil, nil)
	if err != nil {
		return err
	}
	history := s.config.Plane.History
	if named := settings.GetEventFilter().GetIds(); len(named) > 0 {
		return checkFound("event_filter.ids", "event", named, func(paging query.Paging) ([]*hookwheelv1.Event, ids.ID, error) {
			page, err := history.Events(ctx, scope, &hookwheelv1.EventFilter{Ids: named}, paging)
			return page.Items, page.Next, err
		})
	}
	named := settings.GetFilter().GetIds()
	return checkFound("filter.ids", "delivery", named, func(paging query.Paging) ([]*hookwheelv1.Delivery, ids.ID, error) {
		page, err := history.Deliveries(ctx, scope, &hookwheelv1.DeliveryFilter{Ids: named}, paging)
		return page.Items, page.Next, err
	})
}

func checkFound[T interface{ GetId() string }](field, noun string, named []string, list func(query.Paging) ([]T, ids.ID, error)) error {
	found := map[string]bool{}
	for paging, more := (query.Paging{Size: maxPageSize}), len(named) > 0; more; more = !paging.Before.IsZero() {
		items, next, err := list(paging)
		if err != nil {
			return err
		}
		for _, item := range items {
			found[item.GetId()] = true
		}
		paging.Before = next
	}
	for _, id := range named {
		if !found[id] {
			return fmt.Errorf("%s: %w", field, catalog.NotFound(noun, id))
		}
	}
	return nil
}

// start stores an operation, unless one with its request id exists. The same commit moves the results of the
// project's finished operations into the catalog, so neither the routing table nor the partitions keep more
// operations than were open at one time.
func (s *Server) start(ctx context.Context, project ids.ID, given *record.Operation, requestID string) (operation *record.Operation, repeat bool, err error) {
	var open []ids.ID
	err = s.view(ctx, ids.Project.Format(project), func(scope *catalog.Scope) (err error) {
		open = scope.OpenOperations()
		operation, err = scope.Requested(requestID, given)
		return err
	})
	if operation != nil || err != nil {
		return operation, true, err
	}
	if err := s.checkNamed(ctx, project, given.Settings); err != nil {
		return nil, false, err
	}
	brief, cancel := context.WithTimeout(ctx, partitionWait)
	defer cancel()
	states, _ := s.config.Plane.Operations.Endings(brief, project, open) // With no answer they stay open until the next time.
	err = s.update(ctx, ids.Project.Format(project), func(scope *catalog.Scope) (err error) {
		for i, state := range states {
			if state.Ending != nil {
				if err := scope.CloseOperation(open[i], func(closed *record.Operation) { fillState(closed, state) }); err != nil {
					return err
				}
			}
		}
		operation, err = scope.CreateOperation(given, requestID)
		return err
	})
	return operation, false, err
}

func fillState(operation *record.Operation, state replay.State) {
	state.Show(operation.Settings)
	operation.Canceled, operation.Dismissed = int64(state.Counts.GetCanceled()), int64(state.Counts.GetDismissed())
}

func isOver(operation *record.Operation) bool { return operation.Settings.FinishTime != nil }

// setInitialStatus sets the status of an operation that no partition has begun.
func (s *Server) setInitialStatus(operation *record.Operation) {
	settings := operation.Settings
	settings.Status, settings.Selecting = hookwheelv1.ReplayStatus_REPLAY_STATUS_RUNNING, true
	if settings.ScheduleTime != nil && s.config.Clock.Now().Before(settings.ScheduleTime.AsTime()) {
		settings.Status, settings.Selecting = hookwheelv1.ReplayStatus_REPLAY_STATUS_SCHEDULED, false
	}
}

// refresh brings some operations of one project up to date.
func (s *Server) refresh(ctx context.Context, operations ...*record.Operation) error {
	open := slices.DeleteFunc(slices.Clone(operations), isOver)
	if len(open) == 0 {
		return nil
	}
	list := make([]ids.ID, len(open))
	for i, operation := range open {
		list[i], _ = ids.Replay.Parse(operation.Settings.Id)
	}
	project, _ := ids.Project.Parse(open[0].Settings.Project)
	states, err := s.config.Plane.Operations.States(ctx, project, list)
	if err != nil {
		return err
	}
	// Another call may have closed one meanwhile, and the partitions forgotten it.
	return s.view(ctx, open[0].Settings.Project, func(scope *catalog.Scope) error {
		for i, operation := range open {
			if closed := scope.ClosedOperation(list[i]); closed != nil {
				operation.Settings, operation.Canceled, operation.Dismissed = closed.Settings, closed.Canceled, closed.Dismissed
				continue
			}
			s.setInitialStatus(operation)
			fillState(operation, states[i])
		}
		return nil
	})
}

// follow refreshes an operation until it is over or a time has passed. It is
// durable by now, so a partition that gives no answer does not fail the call.
func (s *Server) follow(ctx context.Context, operation *record.Operation, limit time.Duration) {
	const shortestPoll, longestPoll = 5 * time.Millisecond, 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if !isOver(operation) {
		s.setInitialStatus(operation)
	}
	for delay := shortestPoll; !isOver(operation) && clock.Sleep(ctx, delay); delay = min(2*delay, longestPoll) {
		_ = s.refresh(ctx, operation)
	}
}
