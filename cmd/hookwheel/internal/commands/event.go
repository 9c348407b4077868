package commands

import (
	"cmp"
	"context"
	"errors"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// Event returns `hookwheel event`.
func Event() *cobra.Command {
	service := api.NewEventServiceClient
	return noun("event", "Read accepted events",
		list(bind(service, api.EventServiceClient.ListEvents), verb{
			short:   "List events, newest first",
			example: "  hookwheel event list --channel stripe --status failed,partial --since 2h",
			flags:   historyFilter(eventFilter()...),
		}, []show.Column[*hookwheelv1.Event]{
			{Title: "ID", Field: "id"},
			{Title: "CREATED", Field: "create_time"},
			{Title: "CHANNEL", Field: "channel"},
			{Title: "TYPE", Field: "type"},
			{Title: "STATUS", Field: "status"},
			{Title: "BYTES", Field: "size_bytes"},
		}),
		getEvent(),
		payload(),
		tailEvents(),
	)
}

func eventFilter() []fields.Flag {
	return []fields.Flag{
		fields.New("channels", "only from this `channel`").Named("channel"),
		fields.New("types", "only of this `type`, or of a family such as 'order.*'").Named("type"),
		idempotencyKeyFilter(),
	}
}

func idempotencyKeyFilter() fields.Flag {
	return fields.New("idempotency_keys", "only with this idempotency key").Named("idempotency-key").Whole()
}

func getEvent() *cobra.Command {
	v := verb{use: "get EVENT", short: "Show an event, its deliveries, and why other endpoints did not match"}
	return newCommand(v, func(s *session, request *hookwheelv1.GetEventRequest) error {
		request.IncludeUnmatched = true
		_, err := bind(api.NewEventServiceClient, api.EventServiceClient.GetEvent).show(s, request, showEvent)
		return err
	})
}

func showEvent(s *session, response *hookwheelv1.GetEventResponse) error {
	s.out.Fields(response.GetEvent())
	request := &hookwheelv1.ListDeliveriesRequest{Filter: &hookwheelv1.DeliveryFilter{Events: []string{response.GetEvent().GetId()}}}
	found, err := gather(s, bind(api.NewDeliveryServiceClient, api.DeliveryServiceClient.ListDeliveries), request, defaultLimit)
	section(s, found.GetDeliveries(), deliveryColumns())
	section(s, response.GetUnmatched(), []show.Column[*hookwheelv1.UnmatchedEndpoint]{
		{Title: "NOT MATCHED", Field: "endpoint"},
		{Title: "WHY", Field: "detail"},
	})
	if omitted := response.GetUnmatchedOmitted(); omitted > 0 {
		s.note("Other endpoints that did not match: %d. To ask about one, use hookwheel endpoint preview.", omitted)
	}
	if err == nil && found.GetNextPageToken() != "" {
		s.note("There may be more: hookwheel delivery list --event %s --limit 0", response.GetEvent().GetId())
	}
	return err
}

var errPayloadExpired = errors.New("the payload has expired: retention removed it")

func payload() *cobra.Command {
	var withHead bool
	command := bind(api.NewEventServiceClient, api.EventServiceClient.GetEventPayload).command(verb{
		use: "payload EVENT", short: "Print an event's body: byte for byte, but escaped on a terminal",
		example: "  hookwheel event payload evt_06gz3k9qw8000003p1c7vh4m2r > body.json",
	}, func(s *session, response *hookwheelv1.GetEventPayloadResponse) error {
		if response.GetExpired() {
			return errPayloadExpired
		}
		if withHead {
			showRequestHead(s, response.GetPayload())
		}
		s.out.Data(response.GetPayload().GetBody())
		return nil
	})
	command.Flags().BoolVarP(&withHead, "include", "i", false, "print the method, sub-path, query and headers first")
	return command
}

func showRequestHead(s *session, request *hookwheelv1.Payload) {
	target := cmp.Or(request.GetPath(), "/")
	if request.GetQuery() != "" {
		target += "?" + request.GetQuery()
	}
	s.out.Line("%s %s", request.GetMethod(), target)
	s.out.Headers("", request.GetHeaders())
	s.out.Line("")
}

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
