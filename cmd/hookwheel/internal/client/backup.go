package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// Backup has read consume a backup as it arrives. That may take hours, so the
// request timeout bounds each wait for more, and not the whole.
func (c *Client) Backup(ctx context.Context, read func(io.Reader) error) error {
	if err := c.control.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d := &download{ctx: ctx, cancel: cancel, client: c}
	err := d.await(func() (err error) {
		d.stream, err = hookwheelv1connect.NewClusterServiceClient(c.api).Backup(ctx, new(hookwheelv1.BackupRequest))
		return err
	})
	if err != nil {
		return err
	}
	defer d.stream.Close()
	return read(d)
}

// download is the bytes of a stream of answers.
type download struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	client *Client
	stream hookwheelv1connect.ClusterServiceBackupClientStream
	unread []byte
	err    error
}

func (d *download) Read(into []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.err != nil {
			return 0, d.err
		}
		d.err = d.await(func() error {
			answer, err := d.stream.Receive()
			d.unread = answer.GetData()
			return err
		})
	}
	n := copy(into, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *download) await(step func() error) error {
	c := d.client
	if c.timeout > 0 {
		defer time.AfterFunc(c.timeout, func() {
			d.cancel(fmt.Errorf("%s sent nothing for %s (--request-timeout)", c.control.url, c.timeout))
		}).Stop()
	}
	switch err := step(); {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF):
		return io.EOF
	case d.ctx.Err() != nil:
		return context.Cause(d.ctx)
	default:
		return &failure{c.explain(d.ctx, &c.control, err), err}
	}
}
