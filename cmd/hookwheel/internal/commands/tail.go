package commands

import (
	"cmp"
	"context"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

func tailEvents() *cobra.Command {
	return newCommand(verb{
		use: "tail", short: "Print events as they are accepted, until interrupted", flags: fields.Under("filter", eventFilter()...),
	}, func(s *session, request *hookwheelv1.TailEventsRequest) error {
		request.Project = s.client.Project
		var unwritable error
		err := s.client.Stream(s.ctx, func(ctx context.Context, client *connect.Client) error {
			stream, err := api.NewEventServiceClient(client).TailEvents(ctx, request)
			if err != nil {
				return err
			}
			defer stream.Close()
			for first := true; unwritable == nil; first = false {
				message, err := stream.Receive()
				if err != nil {
					return err
				}
				if first {
					s.note("Waiting for events.")
				}
				unwritable = showTailed(s, message)
			}
			return nil
		})
		return cmp.Or(err, unwritable)
	})
}

func showTailed(s *session, message *hookwheelv1.TailEventsResponse) error {
	switch event := message.GetEvent(); {
	case event == nil && !message.GetGap():
	case s.json:
		if err := s.out.JSON(message); err != nil {
			return err
		}
	case message.GetGap():
		s.note("Events may be missing here; 'hookwheel event list' has them.")
	default:
		s.out.Line("%s  %s  %s  %s  %d bytes",
			event.GetId(), show.Time(event.GetCreateTime()), s.out.Name("channel", event.GetChannel()), cmp.Or(event.GetType(), "-"), event.GetSizeBytes())
	}
	return s.out.Flush()
}
