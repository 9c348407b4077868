package history

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// rejectionPageBytes keeps a page of large headers within what clients read.
const rejectionPageBytes = 2 << 20

// Rejections lists the requests that a channel has refused.
func (c *Client) Rejections(ctx context.Context, channel *routing.Channel, paging Paging) (page Page[*hookwheelv1.Rejection], err error) {
	stored, err := c.rejections(ctx, channel, &record.RejectionQuery{Before: paging.Before.Bytes(), Limit: uint32(paging.Size)})
	if err != nil {
		return page, err
	}
	presenter := c.presenter(channel.Project)
	for _, r := range stored.Rejections {
		shown := ShowRejection(r)
		shown.Request = presenter.payload(r.Request)
		page.Items = append(page.Items, shown)
	}
	page.Next = ids.FromBytes(stored.Next)
	return page, nil
}

// Rejection returns a channel's rejection as it is stored, with its body, or nil.
func (c *Client) Rejection(ctx context.Context, channel *routing.Channel, id ids.ID) (*record.Rejection, error) {
	stored, err := c.rejections(ctx, channel, &record.RejectionQuery{Id: id[:], Limit: 1})
	if err != nil || len(stored.Rejections) == 0 {
		return nil, err
	}
	return stored.Rejections[0], nil
}

func (c *Client) rejections(ctx context.Context, channel *routing.Channel, query *record.RejectionQuery) (*record.RejectionPage, error) {
	query.Channel = channel.ID[:]
	return askOne[record.RejectionPage](ctx, c, channel.Partition, &record.Query{Kind: &record.Query_Rejections{Rejections: query}})
}

// ShowRejection returns a rejection as the API has it, but for its request.
func ShowRejection(r *record.Rejection) *hookwheelv1.Rejection {
	return &hookwheelv1.Rejection{
		Id:         ids.Rejection.Format(ids.FromBytes(r.Id)),
		Channel:    ids.Channel.Format(ids.FromBytes(r.Channel)),
		CreateTime: timestamppb.New(time.UnixMilli(r.ArrivalMs)),
		ExpireTime: timestamppb.New(time.UnixMilli(r.DeadlineMs)),
		Reason:     r.Reason,
		Detail:     r.Detail,
		SizeBytes:  int32(r.BodyBytes),
		Whole:      r.Whole,
		Event:      ids.Event.Format(ids.FromBytes(r.Admission.GetEvent())),
	}
}

func (v View) rejections(query *record.RejectionQuery) (page *record.RejectionPage, err error) {
	list := func(id []byte) []byte { return append(keys.Rejections(nil, ids.FromBytes(query.Channel)), id...) }
	bounds := &pebble.IterOptions{LowerBound: list(query.Id), UpperBound: keys.End(list(query.Id))}
	if len(query.Before) > 0 {
		bounds.UpperBound = list(query.Before)
	}
	stored, err := v.Store.Store.NewIter(bounds)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stored.Close()) }()
	page = new(record.RejectionPage)
	for valid, size := stored.Last(), 0; valid; valid = stored.Prev() {
		if count := len(page.Rejections); count > 0 && (count >= int(query.Limit) || size >= rejectionPageBytes) {
			page.Next = page.Rejections[count-1].Id
			break
		}
		r := new(record.Rejection)
		if err := r.UnmarshalVT(stored.Value()); err != nil {
			return nil, err
		}
		if v.NowMS < r.DeadlineMs {
			page.Rejections, size = append(page.Rejections, r), size+len(stored.Value())
		}
	}
	if len(query.Id) > 0 && len(page.Rejections) > 0 {
		err = v.addBody(page.Rejections[0])
	}
	return page, err
}

func (v View) addBody(r *record.Rejection) (err error) {
	if !r.Whole || r.BodyBytes == 0 {
		return nil
	}
	r.Request.Body, err = v.Store.Payload(&record.Delivery{Event: r.Id, PayloadDeadlineMs: r.DeadlineMs, PayloadBytes: r.BodyBytes})
	if r.Request.Body == nil && err == nil {
		err = errors.New("the rejection has not expired, but its body is not stored")
	}
	return err
}
