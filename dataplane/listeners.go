package dataplane

import (
	"context"
	"errors"

	"github.com/hookwheel/hookwheel/dataplane/internal/destination/pull"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Ephemerals makes and deletes the endpoints of `hookwheel listen --channel`.
type Ephemerals = pull.Catalog

// listenQuery returns what a request asks, if it is a listener's.
func listenQuery(request []byte) *record.ListenQuery {
	var query record.Query
	if query.UnmarshalVTUnsafe(request) != nil {
		return nil
	}
	return query.GetListen()
}

func (r *replica) answerListener(ctx context.Context, query *record.ListenQuery) ([]byte, error) {
	l := r.leader.Load()
	if l == nil {
		return nil, errors.New("it has only just been elected")
	}
	return l.pickup.Answer(ctx, query)
}
