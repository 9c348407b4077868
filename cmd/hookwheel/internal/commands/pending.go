package commands

import (
	"cmp"
	"crypto/rand"
	"errors"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

func deadLetters() *cobra.Command {
	listUnresolved := func(s *session, request *hookwheelv1.ListDeliveriesRequest) (*hookwheelv1.ListDeliveriesResponse, error) {
		request.Filter = cmp.Or(request.Filter, new(hookwheelv1.DeliveryFilter))
		request.Filter.Unresolved = true
		return bind(api.NewDeliveryServiceClient, api.DeliveryServiceClient.ListDeliveries)(s, request)
	}
	command := list(listUnresolved, verb{
		short: "List dead letters: dead deliveries that no replay or failover has followed", flags: deliveryFilter(),
		example: "  hookwheel delivery dead --endpoint billing --since 6h",
	}, deliveryColumns())
	command.Use, command.Aliases = "dead", nil
	return command
}

func retryDelivery() *cobra.Command {
	return bind(api.NewDeliveryServiceClient, api.DeliveryServiceClient.RetryDelivery).command(verb{
		use: "retry DELIVERY", short: "Make a pending delivery's next attempt due now", flags: []fields.Flag{auditReason("reason")},
	}, object)
}

func cancelDeliveries() *cobra.Command {
	return newCommand(verb{
		use: "cancel [DELIVERY]", args: []string{"filter.ids"}, short: "Cancel a pending delivery, or all that match the filters",
		flags:   append(append(fields.Under("filter", deliveryFilter()...), operationFlags()...), auditReason("reason")),
		example: "  hookwheel delivery cancel --endpoint billing --event-type invoice.draft --reason 'sent by mistake'",
		check: func(s *session) error {
			if len(s.args) > 0 && s.command.Flags().Changed("id") {
				return errors.New("name deliveries either as an argument or with --id")
			}
			return nil
		},
	}, func(s *session, request *hookwheelv1.CancelDeliveriesRequest) error {
		// With a request id, asking again reports on the same work.
		request.RequestId = cmp.Or(request.RequestId, rand.Text())
		for {
			response, err := bind(api.NewDeliveryServiceClient, api.DeliveryServiceClient.CancelDeliveries)(s, request)
			if err != nil {
				return err
			}
			if response.GetFinished() || request.GetDryRun() {
				return showCanceled(s, request, response)
			}
			s.note("Canceled so far: %d. It goes on if you stop waiting.", response.GetCanceled())
		}
	})
}

func showCanceled(s *session, request *hookwheelv1.CancelDeliveriesRequest, response *hookwheelv1.CancelDeliveriesResponse) error {
	switch count := response.GetCanceled(); {
	case s.json:
		return s.out.JSON(response)
	case !response.GetFinished():
		s.out.Line("Would cancel: more than %d", count)
	case request.GetDryRun():
		s.out.Line("Would cancel: %d", count)
	default:
		s.out.Line("Canceled: %d", count)
	}
	return nil
}
