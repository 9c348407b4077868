package api

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
)

// This file has what the services that read history share.

// historyScope returns what the caller may see of a project's history, narrowed
// to a filter's channels and endpoints.
func (s *Server) historyScope(ctx context.Context, projectRef string, channels, endpoints []string) (scope query.Scope, err error) {
	project, err := s.project(ctx, projectRef)
	if err != nil {
		return scope, err
	}
	if err := cmp.Or(checkCount("filter.channels", channels, query.MaxFilterItems), checkCount("filter.endpoints", endpoints, query.MaxFilterItems)); err != nil {
		return scope, err
	}
	scope.Project = project.ID
	if scope.Owned, err = s.ownedEndpoints(ctx); err != nil {
		return scope, err
	}
	if scope.Channels, err = s.filterChannels(ctx, project, channels); err != nil {
		return scope, err
	}
	scope.Endpoints, err = s.filterEndpoints(ctx, project, endpoints)
	return scope, err
}

// ownedEndpoints returns the endpoints whose history the caller sees, or nil for all.
func (s *Server) ownedEndpoints(ctx context.Context) (owned []ids.ID, err error) {
	if !authz.Of(caller(ctx)).Confined() {
		return nil, nil
	}
	err = s.view(ctx, "", func(scope *catalog.Scope) error {
		owned = scope.OwnedEndpoints()
		return nil
	})
	return owned, err
}

// historyRef is how a request names one event, delivery or job.
type historyRef struct {
	noun         string
	kind         ids.Kind
	project      string
	field, value string
}

// readHistory calls read with the object's id and what the caller may see.
func readHistory[T any](ctx context.Context, s *Server, ref historyRef, read func(context.Context, query.Scope, ids.ID) (*T, error)) (*T, error) {
	scope, err := s.historyScope(ctx, ref.project, nil, nil)
	if err != nil {
		return nil, err
	}
	id, ok := ref.kind.Parse(ref.value)
	switch {
	case !ok && !strings.HasPrefix(ref.value, string(ref.kind)):
		return nil, invalid(ref.field, "%.64q is not an id that starts with %s", ref.value, ref.kind)
	case !ok:
		return nil, catalog.NotFound(ref.noun, ref.value)
	}
	object, err := read(ctx, scope, id)
	if errors.Is(err, query.ErrNotFound) {
		return nil, catalog.NotFound(ref.noun, ref.value)
	}
	return object, err
}

func readPaging(kind ids.Kind, request pageRequest) (query.Paging, error) {
	size, position, err := readPage(kind, request)
	paging := query.Paging{Size: size, Before: ids.FromBytes([]byte(position))}
	if position != "" && paging.Before.IsZero() {
		err = invalid("page_token", "is not a next_page_token of this list")
	}
	return paging, err
}

func historyToken(kind ids.Kind, next ids.ID) string { return pageToken(kind, string(next.Bytes())) }
