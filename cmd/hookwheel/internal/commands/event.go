package commands

import (
	"cmp"
	"errors"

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
		response, err := bind(api.NewEventServiceClient, api.EventServiceClient.GetEvent)(s, request)
		if err != nil {
			return err
		}
		return view[*hookwheelv1.GetEventResponse](showEvent).render(s, response)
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

func payload() *cobra.Command {
	var withHead bool
	command := bind(api.NewEventServiceClient, api.EventServiceClient.GetEventPayload).command(verb{
		use: "payload EVENT", short: "Print an event's body: byte for byte, but escaped on a terminal",
		example: "  hookwheel event payload evt_06gz3k9qw8000003p1c7vh4m2r > body.json",
	}, func(s *session, response *hookwheelv1.GetEventPayloadResponse) error {
		if response.GetExpired() {
			return errors.New("the payload has expired: retention removed it")
		}
		if request := response.GetPayload(); withHead {
			s.out.Line("%s %s", request.GetMethod(), requestTarget(request))
			s.out.Headers("", request.GetHeaders())
			s.out.Line("")
		}
		s.out.Data(response.GetPayload().GetBody())
		return nil
	})
	command.Flags().BoolVarP(&withHead, "include", "i", false, "print the method, sub-path, query and headers first")
	return command
}

func requestTarget(request *hookwheelv1.Payload) string {
	target := cmp.Or(request.GetPath(), "/")
	if request.GetQuery() != "" {
		target += "?" + request.GetQuery()
	}
	return target
}
