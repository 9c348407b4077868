package commands

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	"github.com/hookwheel/hookwheel/dataplane/provider"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

func verificationFlags() []fields.Flag {
	return []fields.Flag{
		fields.New("verification.provider", "verify inbound requests as this `provider`'s: "+strings.Join(provider.Names(), ", ")).Named("provider"),
		fields.New("verification.secrets", "the provider's `secret`; give two while it changes, with *** for one that is stored").Named("secret").Secret().Whole(),
		fields.New("verification.tolerance", "how far a signed time may be from the time of arrival (default: the provider's)").Named("tolerance"),
		fields.New("verification.header", "for hmac and token, the `header` with the signature or token"),
		fields.New("verification.prefix", "for hmac and token, the `text` before it, such as sha256="),
		fields.New("verification.algorithm", "for hmac: sha256 (default), sha512 or sha1"),
		fields.New("verification.encoding", "for hmac: hex (default) or base64"),
		fields.New("verification.timestamp_header", "for hmac, a `header` with the Unix time; <time>.<body> is then signed"),
		fields.New("verification.verify_token", "for meta, the `token` of its subscription request").Named("verify-token").Secret(),
		fields.New("verification.public_url", "for twilio, the `URL` that it calls, up to /in/"),
		fields.New("event_type.header", "take inbound requests' event types from this `header`"),
		fields.New("event_type.field", "take them from this JSON `path` or form field"),
	}
}

func rejectionColumns() []show.Column[*hookwheelv1.Rejection] {
	return []show.Column[*hookwheelv1.Rejection]{
		{Title: "ID", Field: "id"},
		{Title: "ARRIVED", Field: "create_time"},
		{Title: "BYTES", Field: "size_bytes"},
		{Title: "EVENT", Field: "event"},
		{Title: "REASON", Field: "reason"},
		{Title: "DETAIL", Field: "detail"},
	}
}

func listRejections() *cobra.Command {
	command := list(bind(api.NewChannelServiceClient, api.ChannelServiceClient.ListRejections), verb{
		use: "rejections CHANNEL", args: []string{"channel"},
		short: "List the requests that failed verification, newest first; --json adds their headers",
	}, rejectionColumns())
	command.Aliases = nil
	return command
}

func acceptRejections() *cobra.Command {
	return bind(api.NewChannelServiceClient, api.ChannelServiceClient.AcceptRejections).command(verb{
		use: "accept-rejections CHANNEL", args: []string{"channel"},
		short: "Check rejected requests again, and accept those that now pass",
		example: `  hookwheel channel update stripe --secret-file stripe.secret
  hookwheel channel accept-rejections stripe --reason 'the secret was wrong'`,
		flags: []fields.Flag{
			fields.New("ids", "only the rejection with this `id` (default: all)").Named("id"),
			fields.New("reason", "why, for the audit log"),
			fields.New("dry_run", "only say which would pass"),
		},
	}, func(s *session, response *hookwheelv1.AcceptRejectionsResponse) error {
		s.out.Fields(response)
		s.out.Line("")
		s.out.Line("Still rejected: %d", len(response.GetRejected()))
		section(s, response.GetRejected(), rejectionColumns())
		return nil
	})
}
