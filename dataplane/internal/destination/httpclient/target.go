package httpclient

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

// TargetConfig describes a recipient.
type TargetConfig struct {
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

// Target is a compiled TargetConfig. It is immutable, and holds no connection or token: those
// belong to the Sender, which shares them between equal targets.
type Target struct {
	route           route
	headers         []byte
	reserved        reservedNames
	keys            []signingKey
	standardKeys    []signingKey
	oauth2          *oauth2Client
	responseLimit   int
	followRedirects bool
}

// route is all that decides how a request gets to its URL.
type route struct {
	url    *URL
	policy *egress.Policy
	tls    *tlsIdentity
}

type signingKey struct {
	key     signature.Key
	expires time.Time
}

// NewTarget compiles and validates a configuration. Its errors are *FieldError. Whether the
// egress policy allows the URLs is not judged here, but on each attempt.
func NewTarget(config TargetConfig) (*Target, error) {
	u, err := ParseURL(config.URL)
	if err != nil {
		return nil, &FieldError{"url", err.Error()}
	}
	if config.ResponseLimit < 0 || config.ResponseLimit > MaxResponseLimit {
		return nil, &FieldError{"response_limit_bytes", fmt.Sprintf("%d is not from 0 to %d", config.ResponseLimit, MaxResponseLimit)}
	}
	t := &Target{
		route:           route{url: u, policy: config.Egress},
		reserved:        config.reservedNames(),
		responseLimit:   config.ResponseLimit,
		followRedirects: config.FollowRedirects,
	}
	if t.route.tls, err = newTLSIdentity(&config, u); err != nil {
		return nil, err
	}
	if t.oauth2, err = newOAuth2Client(config.OAuth2, t.route); err != nil {
		return nil, err
	}
	if err := cmp.Or(t.reserved.check(), t.setHeaders(config.Headers), t.setKeys(config.Secrets)); err != nil {
		return nil, err
	}
	return t, nil
}

// URL returns where the target's requests go.
func (t *Target) URL() *URL { return t.route.url }

func (t *Target) setHeaders(block []byte) error {
	if credentials := t.route.url.authorization; credentials != "" {
		if _, replaced := header.Get(block, authorization); !replaced {
			t.headers = header.Append(nil, authorization, credentials)
		}
	}
	for name, value := range header.All(block) {
		if err := header.Check(string(name), string(value)); err != nil {
			return &FieldError{"headers", err.Error()}
		}
		if t.reserved.has(name) {
			return &FieldError{"headers", fmt.Sprintf("header %q is reserved: Hookwheel sets it on every attempt", name)}
		}
		t.headers = header.AppendField(t.headers, name, value)
	}
	return nil
}

func (t *Target) setKeys(secrets []Secret) error {
	for _, secret := range secrets {
		if err := signature.CheckSecret(secret.Text); err != nil {
			return &FieldError{"secret", err.Error()}
		}
		t.keys = append(t.keys, signingKey{signature.NewKey(secret.Text), secret.Expires})
		if t.reserved.standardPrefix == "" {
			continue
		}
		// An outgoing secret may predate Standard Webhooks being turned on, and be of any form.
		if key, err := signature.NewStandardKey(secret.Text); err == nil {
			t.standardKeys = append(t.standardKeys, signingKey{key, secret.Expires})
		} else if secret.Expires.IsZero() {
			return &FieldError{"secret", err.Error()}
		}
	}
	return nil
}
