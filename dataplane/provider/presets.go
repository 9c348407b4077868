package provider

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"maps"
	"net/http"
	"slices"
	"time"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Preset describes one provider.
type Preset struct {
	// Type and Key list where an event's type and the provider's id for it may be.
	// The first place that has one counts.
	Type, Key []Source
	// Retries says which requests with one id are duplicates.
	Retries Retries
	// HookField is for ChangedBody: the top-level field of the body that tells
	// apart the hooks that get the same id.
	HookField string
	// Reply is the answer to an accepted event; nil if any 200 will do.
	Reply *Reply
	// Challenge is the WWW-Authenticate header of a refusal, if the sender needs one.
	Challenge string

	scheme scheme
	// hash is the HMAC's; nil means SHA-256.
	hash func() hash.Hash
	// material turns a secret into a key; nil takes its text.
	material func(secret string) ([]byte, error)
	// tolerance is 0 where no time is signed.
	tolerance time.Duration
	// credential is a header that carries the secret itself.
	credential string
	// A handshake returns nil for any other request.
	unsignedHandshake func(*Verifier, *Request) (*Reply, *Failure)
	signedHandshake   func(*key, *Request) *Reply
	// settings are the fields that it takes, besides provider, secrets and tolerance.
	settings []string
	// configure completes a generic preset from them.
	configure func(*Preset, *hookwheelv1.Verification) *SettingError
}

// Retries is what a provider sends when it tries an event again by itself.
type Retries int

const (
	// SameBody is a retry with the same id and body. Hooks or apps that share an
	// id and are named in the body, as Slack's are, thus stay apart.
	SameBody Retries = iota
	// ChangedBody is a retry with the same id, whose body may differ.
	ChangedBody
	// NoRetries means that an id comes again only when someone asks for that.
	NoRetries
)

// Source is a header, or else a field of the body.
type Source struct{ Header, Field string }

const (
	usualTolerance = 5 * time.Minute

	jsonType = "application/json"
	textType = "text/plain; charset=utf-8"
)

// presets is never changed.
var presets = map[string]Preset{
	"github": {
		scheme:  &signedBody{header: "X-Hub-Signature-256", prefix: "sha256=", decode: hex.AppendDecode},
		Type:    []Source{{Header: "X-GitHub-Event"}},
		Key:     []Source{{Header: "X-GitHub-Delivery"}},
		Retries: NoRetries,
	},
	"gitlab": {
		scheme: sharedToken{}, credential: "X-Gitlab-Token", material: tokenMaterial("X-Gitlab-Token", ""),
		Type: []Source{{Field: "object_kind"}, {Field: "event_name"}},
		Key:  []Source{{Header: "Idempotency-Key"}},
	},
	"gitlab-signed": {
		// A hook can have both kinds of token.
		scheme: standard("webhook"), material: standardMaterial, tolerance: usualTolerance, credential: "X-Gitlab-Token",
		Type: []Source{{Field: "object_kind"}, {Field: "event_name"}},
		Key:  []Source{{Header: "webhook-id"}},
	},
	"stripe": {
		scheme: &signedBody{
			header: "Stripe-Signature", separator: ",", prefix: "v1=", decode: hex.AppendDecode,
			timePrefix: "t=", preamble: []string{timePart, "."},
		},
		material: stripeMaterial, tolerance: usualTolerance,
		Type: []Source{{Field: "type"}},
		Key:  []Source{{Field: "id"}},
		// The body counts the hooks that have yet to get the event, in pending_webhooks.
		// It names no hook, but each hook gets it in its own version of the API.
		Retries: ChangedBody, HookField: "api_version",
	},
	"shopify": {
		scheme: eitherHeaders{
			{header: "X-Shopify-Hmac-Sha256", decode: base64.StdEncoding.AppendDecode},
			{header: "Shopify-Hmac-Sha256", decode: base64.StdEncoding.AppendDecode},
		},
		Type: []Source{{Header: "X-Shopify-Topic"}, {Header: "Shopify-Topic"}},
		Key:  []Source{{Header: "X-Shopify-Webhook-Id"}, {Header: "Shopify-Webhook-Id"}},
	},
	"slack": {
		scheme: &signedBody{
			header: "X-Slack-Signature", prefix: "v0=", decode: hex.AppendDecode,
			timeHeader: "X-Slack-Request-Timestamp", preamble: []string{"v0:", timePart, ":"},
		},
		tolerance: usualTolerance, unsignedHandshake: slackCertificateCheck, signedHandshake: slackChallenge,
		Type: []Source{{Field: "event.type"}, {Field: "type"}, {Field: "command"}},
		Key:  []Source{{Field: "event_id"}},
		// Whoever typed a command is shown the answer's body.
		Reply: &Reply{Status: http.StatusOK, ContentType: textType},
	},
	"twilio": {
		scheme: signedURL{}, hash: sha1.New, settings: []string{"public_url"},
		Key:   []Source{{Header: "I-Twilio-Idempotency-Token"}},
		Reply: &Reply{Status: http.StatusOK, ContentType: "text/xml", Body: `<?xml version="1.0" encoding="UTF-8"?><Response/>`},
	},
	"standard-webhooks": standardWebhooks(),
	"svix":              standardWebhooks(),
	"meta": {
		scheme:            &signedBody{header: "X-Hub-Signature-256", prefix: "sha256=", decode: hex.AppendDecode},
		unsignedHandshake: metaSubscription, settings: []string{"verify_token"},
		Type: []Source{{Field: "object"}},
	},
	"zoom": {
		scheme: &signedBody{
			header: "x-zm-signature", prefix: "v0=", decode: hex.AppendDecode,
			timeHeader: "x-zm-request-timestamp", preamble: []string{"v0:", timePart, ":"},
		},
		tolerance: usualTolerance, signedHandshake: zoomValidation,
		Type: []Source{{Field: "event"}},
		Key:  []Source{{Header: "x-zm-request-id"}},
	},
	"discord": {
		scheme: discordSignature{}, material: discordMaterial, tolerance: usualTolerance,
		signedHandshake: discordPing("0", &Reply{Status: http.StatusNoContent, ContentType: jsonType}),
		Type:            []Source{{Field: "event.type"}},
		Reply:           &Reply{Status: http.StatusNoContent, ContentType: jsonType},
	},
	"discord-interactions": {
		scheme: discordSignature{}, material: discordMaterial, tolerance: usualTolerance,
		signedHandshake: discordPing("1", &Reply{Status: http.StatusOK, ContentType: jsonType, Body: `{"type":1}`}),
		Type:            []Source{{Field: "data.name"}, {Field: "data.custom_id"}},
		Key:             []Source{{Field: "id"}},
		// This defers the real answer, which the recipient then posts to Discord.
		Reply: &Reply{Status: http.StatusOK, ContentType: jsonType, Body: `{"type":5}`},
	},
	"paddle": {
		scheme: &signedBody{
			header: "Paddle-Signature", separator: ";", prefix: "h1=", decode: hex.AppendDecode,
			timePrefix: "ts=", preamble: []string{timePart, ":"},
		},
		// Paddle's own libraries allow 5 s, which a slightly wrong clock uses up.
		tolerance: usualTolerance,
		Type:      []Source{{Field: "event_type"}},
		Key:       []Source{{Field: "event_id"}},
	},
	"microsoft-graph": {
		scheme: clientState{}, material: tokenMaterial("", ""), unsignedHandshake: graphValidation,
		Type:  []Source{{Field: "value.0.changeType"}, {Field: "value.0.lifecycleEvent"}},
		Reply: &Reply{Status: http.StatusAccepted, ContentType: textType},
	},
	"linear": {
		scheme:    &signedBody{header: "Linear-Signature", decode: hex.AppendDecode, timeField: "webhookTimestamp"},
		tolerance: time.Minute,
		Type:      []Source{{Field: "type"}},
		Key:       []Source{{Header: "Linear-Delivery"}},
		// The body has the time of sending.
		Retries: ChangedBody, HookField: "webhookId",
	},

	"hmac":  {configure: configureHMAC, settings: []string{"header", "prefix", "algorithm", "encoding", "timestamp_header"}},
	"token": {configure: configureToken, settings: []string{"header", "prefix"}, scheme: sharedToken{}},
	"basic": {scheme: sharedToken{}, credential: "Authorization", material: basicMaterial, Challenge: `Basic realm="hookwheel", charset="UTF-8"`},
}

func standardWebhooks() Preset {
	return Preset{
		scheme: eitherHeaders{standard("webhook"), standard("svix")}, material: standardMaterial, tolerance: usualTolerance,
		Type: []Source{{Field: "type"}},
		Key:  []Source{{Header: "webhook-id"}, {Header: "svix-id"}},
	}
}

func standard(prefix string) *signedBody {
	return &signedBody{
		header: prefix + "-signature", separator: " ", prefix: "v1,", decode: base64.StdEncoding.AppendDecode,
		idHeader: prefix + "-id", timeHeader: prefix + "-timestamp", preamble: []string{idPart, ".", timePart, "."},
	}
}

// Names lists the providers, the generic schemes included.
func Names() []string { return slices.Sorted(maps.Keys(presets)) }

func (p *Preset) newHash() hash.Hash {
	if p.hash == nil {
		return sha256.New()
	}
	return p.hash()
}
