// Package target compiles and checks a recipient's settings: where its requests go, how
// they authenticate, and which keys sign them. It makes no request.
package target

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/signature"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// The bounds of what is stored of a response's body.
const (
	DefaultResponseLimit = 4 << 10
	MaxResponseLimit     = 64 << 10
)

// Secret is one signing secret.
type Secret struct {
	Text string
	// Expires is when a rotated secret stops signing; zero for the current one.
	Expires time.Time
}

// Config describes a recipient.
type Config struct {
	URL string
	// Headers is the block of the endpoint's custom headers.
	Headers []byte
	Egress  *egress.Policy
	// HeaderPrefix starts the names of the reserved headers; empty means DefaultHeaderPrefix.
	HeaderPrefix   string
	Secrets        []Secret
	IdempotencyKey hookwheelv1.IdempotencyKeyMode
	// SignatureHeader is a second name for the signature.
	SignatureHeader string
	// StandardWebhooksPrefix is "webhook" or "svix", or empty for no such headers.
	StandardWebhooksPrefix string
	FollowRedirects        bool
	// ResponseLimit is how many bytes of a response's body to keep; 0 keeps none.
	ResponseLimit int
	OAuth2        *OAuth2Config
	// ClientCertificate, ClientKey and RootCAs are PEM. RootCAs add to the system's.
	ClientCertificate, ClientKey, RootCAs []byte
}

// FieldError says what is wrong with one setting, by its name in the API. It quotes no credential.
type FieldError struct {
	Field, Problem string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// Target is a compiled Config. It is immutable, and has no connection or token: the HTTP
// client owns those, and shares them between equal targets.
type Target struct {
	Route Route
	// Headers is the block of custom headers, with the URL's user and password.
	Headers  []byte
	Reserved ReservedNames
	// Keys make Hookwheel's own signature, and StandardKeys that of Standard Webhooks.
	Keys, StandardKeys []SigningKey
	// OAuth2 is nil if requests need no token.
	OAuth2          *OAuth2Client
	ResponseLimit   int
	FollowRedirects bool
}

// SigningKey is a compiled Secret.
type SigningKey struct {
	Key     signature.Key
	Expires time.Time
}

// New compiles and validates a configuration. Its errors are *FieldError. Whether the
// egress policy allows the URLs is not judged here, but on each attempt.
func New(config Config) (*Target, error) {
	u, err := ParseURL(config.URL)
	if err != nil {
		return nil, &FieldError{"url", err.Error()}
	}
	if config.ResponseLimit < 0 || config.ResponseLimit > MaxResponseLimit {
		return nil, &FieldError{"response_limit_bytes", fmt.Sprintf("%d is not from 0 to %d", config.ResponseLimit, MaxResponseLimit)}
	}
	t := &Target{
		Route:           Route{URL: u, Policy: config.Egress},
		Reserved:        config.reservedNames(),
		ResponseLimit:   config.ResponseLimit,
		FollowRedirects: config.FollowRedirects,
	}
	if t.Route.TLS, err = newTLSIdentity(&config, u); err != nil {
		return nil, err
	}
	if t.OAuth2, err = newOAuth2Client(config.OAuth2, t.Route); err != nil {
		return nil, err
	}
	if err := cmp.Or(t.Reserved.check(), t.setHeaders(config.Headers), t.setKeys(config.Secrets)); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Target) setHeaders(block []byte) error {
	if credentials := t.Route.URL.authorization; credentials != "" {
		if _, replaced := header.Get(block, authorization); !replaced {
			t.Headers = header.Append(nil, authorization, credentials)
		}
	}
	for name, value := range header.All(block) {
		if err := header.Check(string(name), string(value)); err != nil {
			return &FieldError{"headers", err.Error()}
		}
		if t.Reserved.Has(name) {
			return &FieldError{"headers", fmt.Sprintf("header %q is reserved: Hookwheel sets it on every attempt", name)}
		}
		t.Headers = header.AppendField(t.Headers, name, value)
	}
	return nil
}

func (t *Target) setKeys(secrets []Secret) error {
	for _, secret := range secrets {
		if err := signature.CheckSecret(secret.Text); err != nil {
			return &FieldError{"secret", err.Error()}
		}
		t.Keys = append(t.Keys, SigningKey{signature.NewKey(secret.Text), secret.Expires})
		if t.Reserved.StandardPrefix == "" {
			continue
		}
		// An outgoing secret may predate Standard Webhooks being turned on, and be of any form.
		if key, err := signature.NewStandardKey(secret.Text); err == nil {
			t.StandardKeys = append(t.StandardKeys, SigningKey{key, secret.Expires})
		} else if secret.Expires.IsZero() {
			return &FieldError{"secret", err.Error()}
		}
	}
	return nil
}
