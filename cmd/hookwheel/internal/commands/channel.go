package commands

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// Channel returns `hookwheel channel`.
func Channel() *cobra.Command {
	service := api.NewChannelServiceClient
	get := bind(service, api.ChannelServiceClient.GetChannel)
	return noun("channel", "Manage channels, where events come in, and publish to them",
		create(bind(service, api.ChannelServiceClient.CreateChannel), "channel", verb{
			short: "Make a channel", flags: append(channelFlags(), partitionFlag()),
			example: "  hookwheel channel create github --provider github --secret-file github.secret",
		}, object),
		get.command(verb{use: "get CHANNEL", short: "Show a channel, with its ingest URL"}, object),
		list(bind(service, api.ChannelServiceClient.ListChannels), verb{short: "List channels", flags: nameFilter()},
			[]show.Column[*hookwheelv1.Channel]{
				{Title: "NAME", Field: "name"},
				{Title: "ID", Field: "id"},
				{Title: "PARTITION", Field: "partition"},
				{Title: "INGEST_URL", Field: "ingest_url"},
			}),
		update(get, bind(service, api.ChannelServiceClient.UpdateChannel), "channel", verb{
			use: "update CHANNEL", short: "Change a channel", flags: channelFlags(),
			example: "  hookwheel channel update github --method POST --clear dedupe",
		}),
		bind(service, api.ChannelServiceClient.DeleteChannel).command(verb{
			use: "delete CHANNEL", short: "Delete a channel that has no endpoints", flags: []fields.Flag{etagFlag()},
			confirm: "Delete channel %s? Its ingest URL stops working.",
		}, done[*hookwheelv1.DeleteChannelResponse]("Deleted channel %s.")),
		bind(service, api.ChannelServiceClient.RotateChannelToken).command(verb{
			use: "rotate-token CHANNEL", short: "Give a channel a new ingest URL",
			confirm: "Replace the ingest URL of channel %s? The old one stops working at once.",
		}, object),
		listRejections(),
		acceptRejections(),
		publish(),
	)
}

func channelFlags() []fields.Flag {
	return slices.Concat(verificationFlags(), []fields.Flag{
		headerFlag(),
		fields.New("publish_only", "close the ingest URL, so that events need an API key"),
		fields.New("spread", "store and send its events in all partitions; this cannot be turned off again"),
		fields.New("methods", "take only this HTTP `method` at the ingest URL").Named("method"),
		fields.New("max_body_bytes", "the largest body to take (default and limit: 33554432)"),
		fields.New("forward_headers", "pass on the `header` of this name from publish calls, or from the proxies in front of the ingest URL").Named("forward-header"),
		fields.New("dedupe.header", "take inbound requests' idempotency keys from this `header`"),
		fields.New("dedupe.field", "take them from this JSON `path` or form field"),
		fields.New("dedupe.disabled", "turn deduplication off"),
		fields.New("response.status_code", "answer inbound requests with this 2xx `status` (default 200)"),
		fields.New("response.content_type", "the answer's Content-Type"),
		fields.New("response.body", "the answer's body (default: the event's id as JSON)"),
	}, retryFlags())
}
