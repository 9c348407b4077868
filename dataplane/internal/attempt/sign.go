package attempt

import (
	"strconv"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/dataplane/signature"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const crlf = "\r\n"

// Signer signs one attempt at a time, without allocating. The zero value is ready.
type Signer struct {
	signer signature.Signer
	keys   []signature.Key
}

// AppendHeaders adds the headers that identify and sign an attempt.
func (s *Signer) AppendHeaders(dst []byte, a *Attempt, now time.Time) []byte {
	names := &a.Target.Reserved
	if a.Batch != nil {
		dst = appendNumber(dst, names.Prefix, target.BatchSizeSuffix, int64(a.Batch.Size()))
	} else {
		dst = appendUnlessEmpty(dst, names.Prefix, target.EventIDSuffix, a.EventID)
		dst = appendUnlessEmpty(dst, names.Prefix, target.DeliveryIDSuffix, a.DeliveryID)
	}
	switch names.IdempotencyKey {
	case hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_OFF:
	case hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_EVENT_ID:
		dst = appendUnlessEmpty(dst, target.IdempotencyKeyHeader, "", a.EventID)
	default:
		dst = appendUnlessEmpty(dst, target.IdempotencyKeyHeader, "", a.DeliveryID)
	}
	if a.Batch == nil {
		dst = appendNumber(dst, names.Prefix, target.AttemptSuffix, int64(a.Number))
	}
	dst = appendNumber(dst, names.Prefix, target.TimestampSuffix, now.Unix())

	if keys := s.liveKeys(a.Target.Keys, now); len(keys) > 0 {
		dst = appendName(dst, names.Prefix, target.SignatureSuffix)
		start := len(dst)
		dst = append(s.signer.Append(dst, keys, now.Unix(), a.Request.Body), crlf...)
		if names.SignatureHeader != "" {
			valueAndEnd := dst[start:]
			dst = append(appendName(dst, names.SignatureHeader, ""), valueAndEnd...)
		}
	}
	dst = appendUnlessEmpty(dst, names.Prefix, target.EventTypeSuffix, a.EventType)

	if keys := s.liveKeys(a.Target.StandardKeys, now); len(keys) > 0 {
		dst = appendUnlessEmpty(dst, names.StandardPrefix, target.StandardIDSuffix, a.EventID)
		dst = appendNumber(dst, names.StandardPrefix, target.StandardTimestampSuffix, now.Unix())
		dst = appendName(dst, names.StandardPrefix, target.StandardSignatureSuffix)
		dst = append(s.signer.AppendStandard(dst, keys, a.EventID, now.Unix(), a.Request.Body), crlf...)
	}
	return dst
}

// liveKeys returns the keys that sign at this moment, valid until the next call.
func (s *Signer) liveKeys(keys []target.SigningKey, now time.Time) []signature.Key {
	s.keys = s.keys[:0]
	for _, k := range keys {
		if k.Expires.IsZero() || now.Before(k.Expires) {
			s.keys = append(s.keys, k.Key)
		}
	}
	return s.keys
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
