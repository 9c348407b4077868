// Package signature signs and verifies deliveries, in Hookwheel's own scheme (which is also
// Stripe's) and in that of Standard Webhooks. It is not for use outside Hookwheel.
package signature

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The bounds of an imported secret.
const (
	MinSecretBytes = 16
	MaxSecretBytes = 256
)

const secretPrefix = "whsec_"

// GenerateSecret returns a new secret that serves both schemes.
func GenerateSecret() string {
	// A multiple of three, so that the base64 has no padding to lose in copying.
	var random [33]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return secretPrefix + base64.StdEncoding.EncodeToString(random[:])
}

// CheckSecret reports why text cannot be imported as a secret. The error never quotes it.
func CheckSecret(text string) error {
	if len(text) < MinSecretBytes || len(text) > MaxSecretBytes {
		return fmt.Errorf("a secret must have %d to %d bytes, and this one has %d", MinSecretBytes, MaxSecretBytes, len(text))
	}
	if !utf8.ValidString(text) {
		return errors.New("a secret must be UTF-8 text")
	}
	return nil
}

// NewKey prepares a secret for Hookwheel's scheme, which is keyed with the whole text.
func NewKey(secret string) Key { return newKey([]byte(secret)) }

// NewStandardKey prepares a secret for Standard Webhooks, which is keyed with the decoded bytes.
func NewStandardKey(secret string) (Key, error) {
	encoded, prefixed := strings.CutPrefix(secret, secretPrefix)
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if !prefixed || err != nil || len(decoded) == 0 {
		return Key{}, errors.New("a secret for Standard Webhooks must be whsec_ followed by base64")
	}
	return newKey(decoded), nil
}
