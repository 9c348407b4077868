package record

import (
	"bytes"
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
		read := Payload{Query: []byte("left from an earlier use")}
		if err := read.Decode(Append(nil, stored), &expandSpace); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(read.Body, body) || read.CompressedBody != nil || read.Query != nil || !bytes.Equal(read.Headers, stored.Headers) {
			t.Errorf("a body of %d bytes came back as %d", size, len(read.Body))
		}
	}
}

func TestADamagedBodyIsAnError(t *testing.T) {
	compressed := CompressBody(new([]byte), make([]byte, minCompressedBytes))
	cut := &Payload{CompressedBody: compressed[:len(compressed)-1]}
	if err := new(Payload).Decode(Append(nil, cut), new([]byte)); err == nil {
		t.Error("it was decoded")
	}
}
