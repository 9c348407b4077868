package record

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
)

func TestBodiesComeBackAsTheyWere(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	var compressSpace, expandSpace []byte
	for _, size := range []int{0, minCompressedBytes - 1, MaxCompressedBytes, minCompressedBytes, 8 << 10, MaxCompressedBytes + 1} {
		noise := make([]byte, size)
		_, _ = random.Read(noise) // It never fails.
		if CompressBody(&compressSpace, noise) != nil {
			t.Errorf("%d random bytes were compressed", size)
		}

		body := append(bytes.Repeat([]byte{'x'}, size/2), noise[size/2:]...)
		stored := &Payload{Headers: []byte("A: b\r\n"), CompressedBody: CompressBody(&compressSpace, body)}
		if compressed := stored.CompressedBody != nil; compressed != (size >= minCompressedBytes && size <= MaxCompressedBytes) {
			t.Errorf("a body of %d bytes: compressed is %v", size, compressed)
		} else if !compressed {
			stored.Body = body
		}
		var read Payload
		if err := errors.Join(read.UnmarshalVT(Append(nil, stored)), read.Expand(&expandSpace)); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(read.Body, body) || read.CompressedBody != nil || !bytes.Equal(read.Headers, stored.Headers) {
			t.Errorf("a body of %d bytes came back as %d", size, len(read.Body))
		}
	}
}

func TestADamagedBodyIsAnError(t *testing.T) {
	compressed := CompressBody(new([]byte), make([]byte, minCompressedBytes))
	cut := &Payload{CompressedBody: compressed[:len(compressed)-1]}
	if err := cut.Expand(new([]byte)); err == nil {
		t.Error("it was decoded")
	}
}
