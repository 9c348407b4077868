package query

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/present"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Rejections lists the requests that a channel has refused.
func (r *Reader) Rejections(ctx context.Context, channel *routing.Channel, paging Paging) (page Page[*hookwheelv1.Rejection], err error) {
	stored, err := r.rejections(ctx, channel, &record.RejectionQuery{Before: paging.Before.Bytes(), Limit: uint32(paging.Size)})
	if err != nil {
		return page, err
	}
	for _, rejection := range stored.Rejections {
		shown := present.Rejection(rejection)
		shown.Request = present.Payload(rejection.Request)
		page.Items = append(page.Items, shown)
	}
	page.Next = ids.FromBytes(stored.Next)
	return page, nil
}

// Rejection returns a channel's rejection as it is stored, with its body, or nil.
func (r *Reader) Rejection(ctx context.Context, channel *routing.Channel, id ids.ID) (*record.Rejection, error) {
	stored, err := r.rejections(ctx, channel, &record.RejectionQuery{Id: id[:], Limit: 1})
	if err != nil || len(stored.Rejections) == 0 {
		return nil, err
	}
	return stored.Rejections[0], nil
}

func (r *Reader) rejections(ctx context.Context, channel *routing.Channel, query *record.RejectionQuery) (*record.RejectionPage, error) {
	query.Channel = channel.ID[:]
	return client.Ask[record.RejectionPage](ctx, r.Partitions, channel.Partition, &record.Query{Kind: &record.Query_Rejections{Rejections: query}})
}
