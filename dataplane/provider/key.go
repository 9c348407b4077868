package provider

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"slices"
	"strings"
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// key is one secret, in the form that its scheme uses.
type key struct {
	material []byte
	newHash  func() hash.Hash
	macs     sync.Pool
}

// mac is an HMAC under a key, with buffers so that a check allocates nothing.
type mac struct {
	hash.Hash
	text    []byte
	sum     [sha512.Size]byte
	decoded [2 * sha512.Size]byte
}

// getMAC returns a fresh HMAC, to be put back in k.macs.
func (k *key) getMAC() *mac {
	m, reused := k.macs.Get().(*mac)
	if !reused {
		m = &mac{Hash: hmac.New(k.newHash, k.material)}
	}
	m.Reset()
	return m
}

// decoder appends the bytes of an encoded signature to dst.
type decoder func(dst, text []byte) ([]byte, error)

// equals compares a signature, as it was sent, with sum in constant time.
func (m *mac) equals(sum, text []byte, decode decoder) bool {
	if len(text) > len(m.decoded) {
		return false
	}
	decoded, err := decode(m.decoded[:0], text)
	return err == nil && hmac.Equal(decoded, sum)
}

// credentialDigest lets credentials be compared in a time that does not even
// depend on their length. It may change value.
func credentialDigest(name string, value []byte) [sha256.Size]byte {
	if header.Is(name, "Authorization") {
		// A scheme such as Basic is the same in any letter case.
		for i, c := range value[:max(slices.Index(value, ' '), 0)] {
			if 'A' <= c && c <= 'Z' {
				value[i] += 'a' - 'A'
			}
		}
	}
	return sha256.Sum256(value)
}

func tokenMaterial(name, prefix string) func(string) ([]byte, error) {
	return func(secret string) ([]byte, error) {
		digest := credentialDigest(name, []byte(prefix+secret))
		return digest[:], nil
	}
}

func basicMaterial(secret string) ([]byte, error) {
	if !strings.Contains(secret, ":") {
		return nil, errors.New("must have the form user:password")
	}
	return tokenMaterial("Authorization", "Basic ")(base64.StdEncoding.EncodeToString([]byte(secret)))
}

func standardMaterial(secret string) ([]byte, error) {
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(decoded) == 0 {
		return nil, errors.New("must be whsec_ followed by base64")
	}
	return decoded, nil
}

func stripeMaterial(secret string) ([]byte, error) {
	if kind, _, found := strings.Cut(secret, "_"); found && (kind == "sk" || kind == "rk" || kind == "pk") {
		return nil, errors.New("is an API key; give the webhook endpoint's signing secret, which starts with whsec_")
	}
	return []byte(secret), nil
}

func discordMaterial(secret string) ([]byte, error) {
	public, err := hex.DecodeString(secret)
	if err != nil || len(public) != ed25519.PublicKeySize {
		return nil, errors.New("must be the application's public key, which is 64 hexadecimal digits")
	}
	return public, nil
}
