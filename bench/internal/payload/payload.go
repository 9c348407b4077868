// Package payload makes numbered JSON bodies and recognises them on arrival.
// A body follows from its number, so nothing has to be remembered to check it.
package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"math/rand/v2"
)

const (
	// MinBytes is the size of the smallest body.
	MinBytes = 128
	// MaxBytes is the largest body that Hookwheel takes.
	MaxBytes = 32 << 20
	// LargeBytes is the size of a large body: the most that GitHub sends.
	LargeBytes = 25_000_000

	stampKey    = `"bench_id":"`
	tagBytes    = 8
	numberBytes = 16
	stampBytes  = len(`{`) + len(stampKey) + tagBytes + numberBytes

	// A document recurs only after this many bytes of others, which is more
	// than a store's block compression can see.
	poolBytes = 4 << 20
)

// Set is the bodies of one run. It is safe for concurrent use.
type Set struct {
	tag        []byte
	documents  [][]byte
	large      []byte
	largeEvery int
}

// NewSet makes bodies of the given size from a seed. If largeEvery is positive,
// one body in that many has LargeBytes instead.
func NewSet(seed uint64, size, largeEvery int) *Set {
	random := rand.New(rand.NewPCG(seed, uint64(size)))
	s := &Set{tag: appendRandom(nil, random, hexDigits, tagBytes), largeEvery: largeEvery}
	for range max(2, poolBytes/size) {
		s.documents = append(s.documents, document(random, size-stampBytes))
	}
	if largeEvery > 0 {
		s.large = document(random, LargeBytes-stampBytes)
	}
	return s
}

func (s *Set) documentOf(number int) []byte {
	if s.largeEvery > 0 && number%s.largeEvery == s.largeEvery-1 {
		return s.large
	}
	return s.documents[number%len(s.documents)]
}

func (s *Set) appendStamp(dst []byte, number int) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(number))
	dst = append(dst, `{`+stampKey...)
	dst = append(dst, s.tag...)
	return hex.AppendEncode(dst, raw[:])
}

// Append appends the body with that number.
func (s *Set) Append(dst []byte, number int) []byte {
	return append(s.appendStamp(dst, number), s.documentOf(number)...)
}

// Reader reads the body with that number without copying its document.
func (s *Set) Reader(number int) (body io.Reader, size int) {
	document := s.documentOf(number)
	return io.MultiReader(bytes.NewReader(s.appendStamp(nil, number)), bytes.NewReader(document)), stampBytes + len(document)
}

// Number finds this set's stamp in a body, also one that was wrapped or had its
// keys reordered.
func (s *Set) Number(body []byte) (number int, found bool) {
	_, stamp, _ := bytes.Cut(body, []byte(stampKey))
	if len(stamp) < tagBytes+numberBytes || !bytes.HasPrefix(stamp, s.tag) {
		return 0, false
	}
	var raw [8]byte
	if _, err := hex.Decode(raw[:], stamp[tagBytes:tagBytes+numberBytes]); err != nil {
		return 0, false
	}
	number = int(binary.BigEndian.Uint64(raw[:]))
	return number, number >= 0
}

// Intact reports whether body is, byte for byte, the body with that number.
func (s *Set) Intact(body []byte, number int) bool {
	var buffer [stampBytes]byte
	rest, stamped := bytes.CutPrefix(body, s.appendStamp(buffer[:0], number))
	return stamped && bytes.Equal(rest, s.documentOf(number))
}

// Leading reports whether text starts with one of this set's bodies, byte for byte, and gives its number and size.
func (s *Set) Leading(text []byte) (number, size int, intact bool) {
	number, found := s.Number(text[:min(len(text), stampBytes)])
	if !found {
		return 0, 0, false
	}
	size = min(len(text), stampBytes+len(s.documentOf(number)))
	return number, size, s.Intact(text[:size], number)
}
