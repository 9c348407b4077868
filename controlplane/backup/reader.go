package backup

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"strings"
)

// Reader reads a backup from start to end, holding one frame at a time. It gives
// out nothing whose checksum is wrong, but only End shows that the file is whole.
type Reader struct {
	Manifest Manifest

	in       *bufio.Reader
	checksum hash.Hash32
	offset   int64
	start    int64 // of the current frame
	buffer   []byte
}

// NewReader reads as far as the manifest. Call ReadGroup for each group in it, and then End.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReader(in), checksum: newChecksum()}
	if err := r.readSignature(); err != nil {
		return nil, err
	}
	if err := r.readVersion(); err != nil {
		return nil, err
	}
	text, err := r.expect(manifestFrame)
	if err != nil {
		return nil, err
	}
	impossible := func(g Group) bool {
		return g.Index == 0 || g.Term == 0 || g.Index > math.MaxInt64 || g.Term > math.MaxInt64
	}
	if json.Unmarshal(text, &r.Manifest) != nil || r.Manifest.Partitions() < 1 || slices.ContainsFunc(r.Manifest.Groups, impossible) {
		return nil, r.damaged("is not a valid manifest")
	}
	return r, nil
}

// Verify reads a whole backup, and returns its manifest if nothing is wrong.
func Verify(in io.Reader) (*Manifest, error) {
	r, err := NewReader(in)
	if err != nil {
		return nil, err
	}
	for range r.Manifest.Groups {
		if err := r.ReadGroup(func(_, _ []byte) error { return nil }); err != nil {
			return nil, err
		}
	}
	if err := r.End(); err != nil {
		return nil, err
	}
	return &r.Manifest, nil
}

func (r *Reader) readSignature() error {
	start, err := r.in.Peek(len(signature))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case !strings.HasPrefix(signature, string(start)):
		return fmt.Errorf("%w: it does not start with %q. If it is compressed or encrypted, undo that first", ErrForeign, signature)
	}
	if err := r.read(make([]byte, len(signature))); err != nil {
		return err
	}
	r.checksum.Write([]byte(signature))
	return nil
}

func (r *Reader) readVersion() error {
	body, err := r.expect(versionFrame)
	if err != nil {
		return err
	}
	if len(body) != 4 || binary.BigEndian.Uint32(body) == 0 {
		return r.damaged("is not a version")
	}
	if format := binary.BigEndian.Uint32(body); format > Format {
		return fmt.Errorf("%w (backup format %d; this one reads up to %d): use that version", ErrNewer, format, Format)
	}
	return nil
}

// ReadGroup calls visit with each key of the next group. The slices last for the call.
func (r *Reader) ReadGroup(visit func(key, value []byte) error) error {
	for {
		kind, body, err := r.frame()
		switch {
		case err != nil || kind == groupEndFrame:
			return err
		case kind != recordsFrame:
			return r.damaged("is out of place")
		}
		for len(body) > 0 {
			key, rest, _ := cutField(body)
			value, rest, ok := cutField(rest)
			if !ok || len(key) == 0 || key[0] == 0 {
				return r.damaged("holds a malformed record")
			}
			if err := visit(key, value); err != nil {
				return err
			}
			body = rest
		}
	}
}

func cutField(data []byte) (field, rest []byte, ok bool) {
	length, size := binary.Uvarint(data)
	if size <= 0 || length > uint64(len(data)-size) {
		return nil, nil, false
	}
	data = data[size:]
	return data[:length], data[length:], true
}

// End checks that the file ends after its last group, and only there.
func (r *Reader) End() error {
	if _, err := r.expect(endFrame); err != nil {
		return err
	}
	switch _, err := r.in.Peek(1); {
	case err == nil:
		return fmt.Errorf("%w: there is more after its end at byte %d", ErrDamaged, r.offset)
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

func (r *Reader) expect(want byte) ([]byte, error) {
	kind, body, err := r.frame()
	if err == nil && kind != want {
		return nil, r.damaged("is out of place")
	}
	return body, err
}

func (r *Reader) frame() (kind byte, body []byte, err error) {
	r.start = r.offset
	header, err := r.checked(frameHeaderBytes)
	if err != nil {
		return 0, nil, err
	}
	kind, length := header[0], binary.BigEndian.Uint32(header[1:])
	if length > maxFrameBytes {
		return 0, nil, r.damaged("is too long")
	}
	body, err = r.checked(int(length))
	return kind, body, err
}

// checked reads so many bytes and the checksum after them.
func (r *Reader) checked(length int) ([]byte, error) {
	r.buffer = slices.Grow(r.buffer[:0], length+crc32.Size)[:length+crc32.Size]
	if err := r.read(r.buffer); err != nil {
		return nil, err
	}
	r.checksum.Write(r.buffer[:length])
	if r.checksum.Sum32() != binary.BigEndian.Uint32(r.buffer[length:]) {
		return nil, r.damaged("fails its checksum")
	}
	return r.buffer[:length], nil
}

func (r *Reader) read(into []byte) error {
	n, err := io.ReadFull(r.in, into)
	r.offset += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it stops after %d bytes, before its end", ErrCutOff, r.offset)
	}
	return err
}

func (r *Reader) damaged(problem string) error {
	return fmt.Errorf("%w: the frame at byte %d %s", ErrDamaged, r.start, problem)
}
