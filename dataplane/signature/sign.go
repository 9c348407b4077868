package signature

import (
	"crypto/sha256"
	"encoding"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"strconv"
)

// Key is a secret prepared for HMAC-SHA256 (RFC 2104): the states of the inner and outer hash
// once they have taken the padded key. crypto/hmac keeps the same two, but inside a mutable
// object, of which every endpoint would need a pool. A Key is immutable and can be shared.
type Key struct {
	inner, outer []byte
}

// resumableHash is what crypto/sha256 documents its hashes to be.
type resumableHash interface {
	hash.Hash
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func newKey(secret []byte) Key {
	if len(secret) > sha256.BlockSize {
		sum := sha256.Sum256(secret)
		secret = sum[:]
	}
	digest := sha256.New().(resumableHash)
	block := make([]byte, sha256.BlockSize)
	stateAfter := func(pad byte) []byte {
		clear(block[copy(block, secret):])
		for i := range block {
			block[i] ^= pad
		}
		digest.Reset()
		digest.Write(block)
		state, _ := digest.MarshalBinary() // It never fails.
		return state
	}
	return Key{inner: stateAfter(0x36), outer: stateAfter(0x5c)}
}

// Signer is the scratch space for signing with any keys, without allocating. The zero value is
// ready. It is not safe for concurrent use.
type Signer struct {
	digest   resumableHash
	preamble []byte
	sum      [sha256.Size]byte
}

// Append adds "t=<unix>,v1=<hex>" to dst, with one v1 for each key.
func (s *Signer) Append(dst []byte, keys []Key, unix int64, body []byte) []byte {
	s.preamble = append(strconv.AppendInt(s.preamble[:0], unix, 10), '.')
	dst = strconv.AppendInt(append(dst, "t="...), unix, 10)
	for _, key := range keys {
		dst = hex.AppendEncode(append(dst, ",v1="...), s.mac(key, body))
	}
	return dst
}

// AppendStandard adds the value of webhook-signature to dst: "v1,<base64>" for each key.
func (s *Signer) AppendStandard(dst []byte, keys []Key, id []byte, unix int64, body []byte) []byte {
	s.preamble = append(append(s.preamble[:0], id...), '.')
	s.preamble = append(strconv.AppendInt(s.preamble, unix, 10), '.')
	for i, key := range keys {
		if i > 0 {
			dst = append(dst, ' ')
		}
		dst = base64.StdEncoding.AppendEncode(append(dst, "v1,"...), s.mac(key, body))
	}
	return dst
}

// mac returns the HMAC of the preamble and body, valid until the next call.
func (s *Signer) mac(key Key, body []byte) []byte {
	s.resume(key.inner)
	s.digest.Write(s.preamble)
	s.digest.Write(body)
	innerSum := s.digest.Sum(s.sum[:0])
	s.resume(key.outer)
	s.digest.Write(innerSum)
	return s.digest.Sum(s.sum[:0])
}

func (s *Signer) resume(state []byte) {
	if s.digest == nil {
		s.digest = sha256.New().(resumableHash)
	}
	if err := s.digest.UnmarshalBinary(state); err != nil {
		panic("signature: a Key must come from NewKey or NewStandardKey")
	}
}
