package httpclient

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/signature"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// DefaultHeaderPrefix starts the names of the reserved headers unless a project sets another.
const DefaultHeaderPrefix = "Retryx"

const (
	authorization  = "Authorization"
	idempotencyKey = "Idempotency-Key"

	eventIDSuffix    = "-Event-Id"
	deliveryIDSuffix = "-Delivery-Id"
	attemptSuffix    = "-Attempt"
	timestampSuffix  = "-Timestamp"
	signatureSuffix  = "-Signature"
	eventTypeSuffix  = "-Event-Type"

	standardIDSuffix        = "-id"
	standardTimestampSuffix = "-timestamp"
	standardSignatureSuffix = "-signature"
)

// reservedNames says which headers Hookwheel sets for a target, and so nobody else may.
type reservedNames struct {
	prefix          string
	standardPrefix  string
	signatureHeader string
	idempotencyKey  hookwheelv1.IdempotencyKeyMode
	bearerToken     bool
}

// Reserved reports whether Hookwheel sets the named header itself for such a target.
func (c TargetConfig) Reserved(name string) bool {
	names := c.reservedNames()
	return names.has([]byte(name))
}

// Reserves reports whether Hookwheel sets the named header itself for this target.
func (t *Target) Reserves(name []byte) bool { return t.reserved.has(name) }

func (c TargetConfig) reservedNames() reservedNames {
	names := reservedNames{
		prefix:          cmp.Or(c.HeaderPrefix, DefaultHeaderPrefix),
		standardPrefix:  c.StandardWebhooksPrefix,
		signatureHeader: c.SignatureHeader,
		idempotencyKey:  c.IdempotencyKey,
		bearerToken:     c.OAuth2 != nil,
	}
	if hasName([]byte(names.signatureHeader), names.prefix, signatureSuffix) {
		names.signatureHeader = "" // It is sent under that name anyway.
	}
	return names
}

func (r *reservedNames) has(name []byte) bool {
	return hasName(name, r.prefix, eventIDSuffix, deliveryIDSuffix, attemptSuffix, timestampSuffix, signatureSuffix, eventTypeSuffix) ||
		r.standardPrefix != "" && hasName(name, r.standardPrefix, standardIDSuffix, standardTimestampSuffix, standardSignatureSuffix) ||
		r.signatureHeader != "" && header.Is(name, r.signatureHeader) ||
		r.idempotencyKey != hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_OFF && header.Is(name, idempotencyKey) ||
		r.bearerToken && header.Is(name, authorization)
}

func hasName(name []byte, prefix string, suffixes ...string) bool {
	return len(name) > len(prefix) && header.Is(name[:len(prefix)], prefix) &&
		slices.ContainsFunc(suffixes, func(suffix string) bool { return header.Is(name[len(prefix):], suffix) })
}

func (r *reservedNames) check() error {
	switch {
	case !header.ValidName(r.prefix):
		return &FieldError{"header_prefix", fmt.Sprintf("%.64q cannot start a header's name: use letters, digits and hyphens", r.prefix)}
	case r.standardPrefix != "" && r.standardPrefix != "webhook" && r.standardPrefix != "svix":
		return &FieldError{"standard_webhooks.header_prefix", fmt.Sprintf(`%.64q is neither "webhook" nor "svix"`, r.standardPrefix)}
	case header.Is(r.standardPrefix, r.prefix):
		return &FieldError{"standard_webhooks.header_prefix", fmt.Sprintf("%q is also the project's header_prefix, so both schemes would set the same headers", r.standardPrefix)}
	case r.signatureHeader == "":
		return nil
	}
	if err := header.Check(r.signatureHeader, ""); err != nil {
		return &FieldError{"signature_header", err.Error()}
	}
	others := *r
	others.signatureHeader = ""
	if name := []byte(r.signatureHeader); others.has(name) || describesBody(name) {
		return &FieldError{"signature_header", fmt.Sprintf("header %q already has another use", name)}
	}
	return nil
}

// appendReserved adds the headers that identify and sign an attempt.
func (c *call) appendReserved(dst []byte, a *Attempt, now time.Time) []byte {
	names := &a.Target.reserved
	dst = appendUnlessEmpty(dst, names.prefix, eventIDSuffix, a.EventID)
	dst = appendUnlessEmpty(dst, names.prefix, deliveryIDSuffix, a.DeliveryID)
	switch names.idempotencyKey {
	case hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_OFF:
	case hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_EVENT_ID:
		dst = appendUnlessEmpty(dst, idempotencyKey, "", a.EventID)
	default:
		dst = appendUnlessEmpty(dst, idempotencyKey, "", a.DeliveryID)
	}
	dst = appendNumber(dst, names.prefix, attemptSuffix, int64(a.Number))
	dst = appendNumber(dst, names.prefix, timestampSuffix, now.Unix())

	if keys := c.liveKeys(a.Target.keys, now); len(keys) > 0 {
		dst = appendName(dst, names.prefix, signatureSuffix)
		start := len(dst)
		dst = append(c.signer.Append(dst, keys, now.Unix(), a.Request.Body), crlf...)
		if names.signatureHeader != "" {
			valueAndEnd := dst[start:]
			dst = append(appendName(dst, names.signatureHeader, ""), valueAndEnd...)
		}
	}
	dst = appendUnlessEmpty(dst, names.prefix, eventTypeSuffix, a.EventType)

	if keys := c.liveKeys(a.Target.standardKeys, now); len(keys) > 0 {
		dst = appendUnlessEmpty(dst, names.standardPrefix, standardIDSuffix, a.EventID)
		dst = appendNumber(dst, names.standardPrefix, standardTimestampSuffix, now.Unix())
		dst = appendName(dst, names.standardPrefix, standardSignatureSuffix)
		dst = append(c.signer.AppendStandard(dst, keys, a.EventID, now.Unix(), a.Request.Body), crlf...)
	}
	return dst
}

// liveKeys returns the keys that sign at this moment, valid until the next call.
func (c *call) liveKeys(keys []signingKey, now time.Time) []signature.Key {
	c.keys = c.keys[:0]
	for _, k := range keys {
		if k.expires.IsZero() || now.Before(k.expires) {
			c.keys = append(c.keys, k.key)
		}
	}
	return c.keys
}

func appendName(dst []byte, prefix, suffix string) []byte {
	return append(append(append(dst, prefix...), suffix...), ": "...)
}

func appendNumber(dst []byte, prefix, suffix string, number int64) []byte {
	return append(strconv.AppendInt(appendName(dst, prefix, suffix), number, 10), crlf...)
}

func appendUnlessEmpty[T header.Text](dst []byte, prefix, suffix string, value T) []byte {
	if len(value) == 0 {
		return dst
	}
	return append(header.AppendValue(appendName(dst, prefix, suffix), value), crlf...)
}
