package dashboard

import (
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/form"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	"github.com/hookwheel/hookwheel/dataplane/provider"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func newChannel(v *visit) error {
	channel := new(hookwheelv1.Channel)
	inputs := channelForm(channel)
	var created *hookwheelv1.CreateChannelResponse
	if v.submit(inputs, channel, func() (err error) {
		created, err = v.channels.CreateChannel(v.ctx, &hookwheelv1.CreateChannelRequest{Project: v.project, Channel: channel})
		return err
	}) {
		return v.done("/channels/"+created.Channel.Id, "created")
	}
	return v.renderEditor("New channel", v.May.AddChannels, editor{Form: inputs, Submit: "Create channel", Back: "/channels"})
}

func editChannel(v *visit) error {
	before, err := v.channel()
	if err != nil {
		return err
	}
	before.Retry = editableRetry(before.Retry, &hookwheelv1.RetryPolicy{Preset: hookwheelv1.RetryPreset_RETRY_PRESET_EXPONENTIAL.Enum()})
	after, page := proto.CloneOf(before), "/channels/"+before.Id
	inputs := channelForm(after)
	if v.submit(inputs, after, func() error {
		if before.Verification != nil && after.Verification.GetProvider() == "" {
			after.Verification = nil // Choosing no provider takes its secrets away too.
		}
		if err := checkEmptiedSecrets(before.Verification, after.Verification); err != nil {
			return err
		}
		if err := inputs.Confirm(channelConsequences(before, after)); err != nil {
			return err
		}
		set, cleared := form.Changes(before, after)
		_, err := v.channels.UpdateChannel(v.ctx, &hookwheelv1.UpdateChannelRequest{Project: v.project, Id: before.Id, Channel: set, Clear: cleared, Etag: before.Etag})
		return err
	}) {
		return v.done(page, "saved")
	}
	return v.renderEditor("Edit "+before.GetName(), v.May.Change, editor{Form: inputs, Submit: "Save changes", Back: page})
}

// checkEmptiedSecrets refuses what the API would take as a wish to keep the saved secrets.
func checkEmptiedSecrets(before, after *hookwheelv1.Verification) error {
	switch {
	case after == nil:
	case after.GetProvider() == "":
		return invalid("verification.provider", "the other verification fields need a provider. Choose one, or empty them")
	case len(after.Secrets) == 0:
		return invalid("verification.secrets", "a provider needs a secret. Type one, or choose the provider None to stop verifying")
	case after.GetProvider() == before.GetProvider() && after.VerifyToken == nil && before.GetVerifyToken() != "":
		return invalid("verification.verify_token", "a saved token can be replaced, but not removed. Type a new one, or %s to keep it", mask.Masked)
	}
	return nil
}

func channelForm(channel *hookwheelv1.Channel) *form.Form {
	const inBody = "A dotted path into JSON, or a form field's name."
	return form.New(channel,
		form.Section{Title: "Channel", Help: "Where events come in.", Open: true, Fields: []form.Field{
			{Path: "name", Label: "Name", Placeholder: "stripe", Help: nameHelp},
			{Path: "publish_only", Label: "Publish only", Help: "Closes the ingest URL, so that events need an API key.", Wide: true},
			{Path: "spread", Label: "Spread", Help: "Stores and sends its events in all partitions, for more than one can take. It cannot be turned off again.", Wide: true},
		}},
		form.Section{Title: "Verification", Help: "The proof that an inbound request must carry.", Open: true, Fields: []form.Field{
			{Path: "verification.provider", Label: "Provider", Options: asOptions(provider.Names()...), Placeholder: "None: the secret URL is enough"},
			{Path: "verification.tolerance", Label: "Time tolerance", Placeholder: "The provider's"},
			{Path: "verification.secrets", Label: "Secrets", Control: form.Area, Help: "One or two, each on a line. *** alone keeps a saved one.", Wide: true},
		}},
		form.Section{Title: "Verification details", Help: "For hmac, token, meta and twilio.", Fields: []form.Field{
			{Path: "verification.header", Label: "Signature or token header", Placeholder: "X-Signature"},
			{Path: "verification.prefix", Label: "Prefix", Placeholder: "sha256=", Exact: true, Help: "A space at its end counts, as in “Bearer ”."},
			{Path: "verification.algorithm", Label: "Algorithm", Options: asOptions("sha256", "sha512", "sha1")},
			{Path: "verification.encoding", Label: "Encoding", Options: asOptions("hex", "base64")},
			{Path: "verification.timestamp_header", Label: "Timestamp header"},
			{Path: "verification.verify_token", Label: "Verify token (meta)"},
			{Path: "verification.public_url", Label: "Public URL (twilio)", Wide: true},
		}},
		form.Section{Title: "Event types and duplicates", Help: "By default, as the provider sends them.", Fields: []form.Field{
			{Path: "event_type.header", Label: "Type from a header"},
			{Path: "event_type.field", Label: "Type from the body", Help: inBody},
			{Path: "dedupe.header", Label: "Idempotency key from a header"},
			{Path: "dedupe.field", Label: "Idempotency key from the body", Help: inBody},
			{Path: "dedupe.disabled", Label: "Keep duplicates", Wide: true},
		}},
		form.Section{Title: "Requests and answers", Help: "What the channel takes, and what it replies.", Fields: []form.Field{
			{Path: "methods", Label: "Methods", Placeholder: "All"},
			{Path: "max_body_bytes", Label: "Largest body", Placeholder: "32 MiB", Help: "In bytes, or with a unit."},
			{Path: "response.status_code", Label: "Answer's status", Placeholder: "200"},
			{Path: "response.content_type", Label: "Answer's content type"},
			{Path: "response.body", Label: "Answer's body", Control: form.Area, Placeholder: "The event's id, as JSON", Exact: true, Wide: true},
			{Path: "forward_headers", Label: "Publish and proxy headers that travel on", Wide: true},
		}},
		retrySection("For endpoints that have no policy of their own.", "the project's policy"),
		headersSection(),
	)
}
