package target

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// DefaultHeaderPrefix starts the names of the reserved headers unless a project sets another.
const DefaultHeaderPrefix = "Retryx"

const authorization = "Authorization"

// The names of the reserved headers. Each suffix follows one of the two prefixes.
const (
	IdempotencyKeyHeader = "Idempotency-Key"

	EventIDSuffix    = "-Event-Id"
	DeliveryIDSuffix = "-Delivery-Id"
	AttemptSuffix    = "-Attempt"
	TimestampSuffix  = "-Timestamp"
	SignatureSuffix  = "-Signature"
	EventTypeSuffix  = "-Event-Type"
	BatchSizeSuffix  = "-Batch-Size"

	StandardIDSuffix        = "-id"
	StandardTimestampSuffix = "-timestamp"
	StandardSignatureSuffix = "-signature"
)

// ReservedNames says which headers Hookwheel sets for a target, and so nobody else may.
type ReservedNames struct {
	Prefix          string
	StandardPrefix  string
	SignatureHeader string
	IdempotencyKey  hookwheelv1.IdempotencyKeyMode
	bearerToken     bool
}

// Reserved reports whether Hookwheel sets the named header itself for such a target.
func (c Config) Reserved(name string) bool {
	names := c.reservedNames()
	return names.Has([]byte(name))
}

func (c Config) reservedNames() ReservedNames {
	names := ReservedNames{
		Prefix:          cmp.Or(c.HeaderPrefix, DefaultHeaderPrefix),
		StandardPrefix:  c.StandardWebhooksPrefix,
		SignatureHeader: c.SignatureHeader,
		IdempotencyKey:  c.IdempotencyKey,
		bearerToken:     c.OAuth2 != nil,
	}
	if hasName([]byte(names.SignatureHeader), names.Prefix, SignatureSuffix) {
		names.SignatureHeader = "" // It is sent under that name anyway.
	}
	return names
}

// Has reports whether the named header is one of them.
func (r *ReservedNames) Has(name []byte) bool {
	return hasName(name, r.Prefix, EventIDSuffix, DeliveryIDSuffix, AttemptSuffix, TimestampSuffix, SignatureSuffix, EventTypeSuffix, BatchSizeSuffix) ||
		r.StandardPrefix != "" && hasName(name, r.StandardPrefix, StandardIDSuffix, StandardTimestampSuffix, StandardSignatureSuffix) ||
		r.SignatureHeader != "" && header.Is(name, r.SignatureHeader) ||
		r.IdempotencyKey != hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_OFF && header.Is(name, IdempotencyKeyHeader) ||
		r.bearerToken && header.Is(name, authorization)
}

func hasName(name []byte, prefix string, suffixes ...string) bool {
	return len(name) > len(prefix) && header.Is(name[:len(prefix)], prefix) &&
		slices.ContainsFunc(suffixes, func(suffix string) bool { return header.Is(name[len(prefix):], suffix) })
}

func (r *ReservedNames) check() error {
	switch {
	case !header.ValidName(r.Prefix):
		return &FieldError{"header_prefix", fmt.Sprintf("%.64q cannot start a header's name: use letters, digits and hyphens", r.Prefix)}
	case r.StandardPrefix != "" && r.StandardPrefix != "webhook" && r.StandardPrefix != "svix":
		return &FieldError{"standard_webhooks.header_prefix", fmt.Sprintf(`%.64q is neither "webhook" nor "svix"`, r.StandardPrefix)}
	case header.Is(r.StandardPrefix, r.Prefix):
		return &FieldError{"standard_webhooks.header_prefix", fmt.Sprintf("%q is also the project's header_prefix, so both schemes would set the same headers", r.StandardPrefix)}
	case r.SignatureHeader == "":
		return nil
	}
	if err := header.Check(r.SignatureHeader, ""); err != nil {
		return &FieldError{"signature_header", err.Error()}
	}
	others := *r
	others.SignatureHeader = ""
	if name := []byte(r.SignatureHeader); others.Has(name) || header.DescribesBody(name) {
		return &FieldError{"signature_header", fmt.Sprintf("header %q already has another use", name)}
	}
	return nil
}
