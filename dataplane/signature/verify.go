package signature

import (
	"crypto/hmac"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// DefaultTolerance is how far a timestamp may be from now in the libraries of both schemes.
const DefaultTolerance = 5 * time.Minute

// These are the errors of verifying. ErrStale is returned only for a signature that matches.
var (
	ErrMalformed = errors.New("malformed signature")
	ErrMismatch  = errors.New("no signature matches this body and secret")
	ErrStale     = errors.New("the signature matches, but its timestamp is out of tolerance")
)

// Verify checks a "t=<unix>,v1=<hex>" value. Any one v1 may match. The timestamp must be within
// tolerance of now, either way; a tolerance of 0 accepts any time.
func Verify(value string, body []byte, secret string, now time.Time, tolerance time.Duration) error {
	var timestamps, candidates []string
	for part := range strings.SplitSeq(value, ",") {
		switch name, text, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "t":
			timestamps = append(timestamps, text)
		case "v1":
			candidates = append(candidates, text)
		}
	}
	if len(timestamps) != 1 || len(candidates) == 0 {
		return fmt.Errorf("%w: expected t=<unix seconds>,v1=<hex>", ErrMalformed)
	}
	signer := Signer{preamble: []byte(timestamps[0] + ".")}
	matched := matchesAny(signer.mac(NewKey(secret), body), candidates, hex.DecodeString)
	return result(matched, timestamps[0], now, tolerance)
}

// VerifyStandard checks the values of webhook-id, webhook-timestamp and webhook-signature, as
// Verify does.
func VerifyStandard(id, timestamp, value string, body []byte, secret string, now time.Time, tolerance time.Duration) error {
	key, err := NewStandardKey(secret)
	if err != nil {
		return err
	}
	var candidates []string
	for part := range strings.FieldsSeq(value) {
		if text, ok := strings.CutPrefix(part, "v1,"); ok {
			candidates = append(candidates, text)
		}
	}
	if id == "" || len(candidates) == 0 {
		return fmt.Errorf("%w: expected an id and v1,<base64>", ErrMalformed)
	}
	signer := Signer{preamble: []byte(id + "." + timestamp + ".")}
	matched := matchesAny(signer.mac(key, body), candidates, base64.StdEncoding.DecodeString)
	return result(matched, timestamp, now, tolerance)
}

func matchesAny(want []byte, candidates []string, decode func(string) ([]byte, error)) bool {
	for _, candidate := range candidates {
		if got, err := decode(candidate); err == nil && hmac.Equal(got, want) {
			return true
		}
	}
	return false
}

func result(matched bool, timestamp string, now time.Time, tolerance time.Duration) error {
	unix, err := strconv.ParseUint(timestamp, 10, 40)
	if err != nil {
		return fmt.Errorf("%w: the timestamp %.32q is not Unix seconds", ErrMalformed, timestamp)
	}
	if !matched {
		return ErrMismatch
	}
	if distance := now.Sub(time.Unix(int64(unix), 0)).Abs(); tolerance > 0 && distance > tolerance {
		return fmt.Errorf("%w: it is %s from now, and %s is allowed", ErrStale, distance.Round(time.Second), tolerance)
	}
	return nil
}
