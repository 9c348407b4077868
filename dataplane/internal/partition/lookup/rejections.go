package lookup

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// rejectionPageBytes keeps a page of large headers within what clients read.
const rejectionPageBytes = 2 << 20

func (v View) rejections(query *record.RejectionQuery) (page *record.RejectionPage, err error) {
	if len(query.Channel) == 0 {
		return v.newestRejections()
	}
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
		value, err := stored.ValueAndErr()
		if err := errors.Join(err, r.UnmarshalVT(value)); err != nil {
			return nil, err
		}
		if v.NowMS < r.DeadlineMs {
			page.Rejections, size = append(page.Rejections, r), size+len(value)
		}
	}
	if len(query.Id) > 0 && len(page.Rejections) > 0 {
		err = v.addBody(page.Rejections[0])
	}
	return page, err
}

// newestRejections returns each channel's newest rejection, without its request. The partition's limit on rejections bounds them.
func (v View) newestRejections() (page *record.RejectionPage, err error) {
	stored, err := v.Store.Store.NewIter(&pebble.IterOptions{LowerBound: keys.AllRejections(nil), UpperBound: keys.End(keys.AllRejections(nil))})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stored.Close()) }()
	page = new(record.RejectionPage)
	for valid := stored.Last(); valid; {
		r := new(record.Rejection)
		value, err := stored.ValueAndErr()
		if err := errors.Join(err, r.UnmarshalVT(value)); err != nil {
			return nil, err
		}
		if v.NowMS < r.DeadlineMs {
			r.Request = nil
			page.Rejections = append(page.Rejections, r)
		}
		valid = stored.SeekLT(keys.Rejections(nil, ids.FromBytes(r.Channel)))
	}
	return page, nil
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
