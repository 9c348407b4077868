package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// contents is each group's keys and values.
type contents [][][2]string

func sample() contents {
	return contents{{{"project", "default"}, {"empty", ""}}, nil, {{"event", strings.Repeat("payload ", 20)}}}
}

func manifestFor(groups int) *Manifest {
	return &Manifest{Cluster: "c", Version: "v", Time: time.Unix(1e9, 0).UTC(), Groups: slices.Repeat([]Group{{Index: 7, Term: 2, Format: 1}}, groups)}
}

func encode(t testing.TB, format uint32, groups contents) []byte {
	var file bytes.Buffer
	w := newWriter(&file, format, manifestFor(len(groups)))
	for _, records := range groups {
		for _, record := range records {
			_ = w.record([]byte(record[0]), []byte(record[1])) // It sticks.
		}
		w.endGroup()
	}
	if err := w.end(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func decode(file []byte) (contents, error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	groups := make(contents, len(r.Manifest.Groups))
	for i := range groups {
		err := r.ReadGroup(func(key, value []byte) error {
			groups[i] = append(groups[i], [2]string{string(key), string(value)})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return groups, r.End()
}

// withManyFrames has a group that takes several frames.
func withManyFrames() contents {
	groups := sample()
	for i := range 7 {
		groups[1] = append(groups[1], [2]string{fmt.Sprint("chunk ", i), strings.Repeat("x", fullFrameBytes/2)})
	}
	return groups
}

func framesOf(file []byte) (frames [][]byte) {
	for rest := file[len(signature):]; len(rest) > 0; {
		size := frameHeaderBytes + 4 + int(binary.BigEndian.Uint32(rest[1:])) + 4
		frames, rest = append(frames, rest[:size]), rest[size:]
	}
	return frames
}

func wantRefused(t *testing.T, what string, file []byte, want error) {
	t.Helper()
	if _, err := Verify(bytes.NewReader(file)); !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func TestRecordsComeBackAsWritten(t *testing.T) {
	file := encode(t, Format, withManyFrames())
	if got, err := decode(file); err != nil || !reflect.DeepEqual(got, withManyFrames()) {
		t.Fatalf("the records differ (error: %v)", err)
	}
	if got, err := Verify(bytes.NewReader(file)); err != nil || !reflect.DeepEqual(got, manifestFor(3)) {
		t.Fatalf("the manifest is %v (error: %v)", got, err)
	}
	for _, frame := range framesOf(file) {
		if len(frame) > 2*fullFrameBytes {
			t.Fatalf("a frame has %d bytes", len(frame))
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	file := encode(t, Format, sample())
	for length := range file {
		wantRefused(t, fmt.Sprint("cut at ", length), file[:length], ErrCutOff)
	}
}

func TestEveryFlippedBitAndByteIsRefused(t *testing.T) {
	file := encode(t, Format, sample())
	for at := range file {
		want := ErrDamaged
		if at < len(signature) {
			want = ErrForeign
		}
		for _, bits := range []byte{1, 2, 4, 8, 16, 32, 64, 128, 255} {
			file[at] ^= bits
			wantRefused(t, fmt.Sprintf("byte %d ^ %d", at, bits), file, want)
			file[at] ^= bits
		}
	}
}

func TestMissingRepeatedAndMovedFramesAreRefused(t *testing.T) {
	frames := framesOf(encode(t, Format, withManyFrames()))
	join := func(parts ...[][]byte) []byte {
		return append([]byte(signature), bytes.Join(slices.Concat(parts...), nil)...)
	}
	for i := range len(frames) - 1 {
		wantRefused(t, fmt.Sprint("without frame ", i), join(frames[:i], frames[i+1:]), ErrDamaged)
		wantRefused(t, fmt.Sprint("repeating frame ", i), join(frames[:i+1], frames[i:]), ErrDamaged)
		wantRefused(t, fmt.Sprint("swapping frame ", i), join(frames[:i], [][]byte{frames[i+1], frames[i]}, frames[i+2:]), ErrDamaged)
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	wantRefused(t, "newer", encode(t, Format+1, sample()), ErrNewer)
	wantRefused(t, "gzip", []byte("\x1f\x8b\x08"), ErrForeign)
	wantRefused(t, "appended to", append(encode(t, Format, sample()), '\n'), ErrDamaged)
	wantRefused(t, "no partition", encode(t, Format, sample()[:1]), ErrDamaged)
	wantRefused(t, "a key of the log's own", encode(t, Format, contents{{{"\x00members", ""}}, nil}), ErrDamaged)
}

// FuzzReader reads its input as a file, and, to get past the checksums, as the
// body of a manifest and of a frame of records.
func FuzzReader(f *testing.F) {
	file := encode(f, Format, sample())
	for _, seed := range [][]byte{file, file[:len(file)/2], encode(f, Format+1, sample()), []byte(signature), []byte("\x01k\x02vv"),
		[]byte("\x01k\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), []byte(`{"groups":[{"index":1,"term":1},{"index":1,"term":1}]}`)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var asManifest, asRecords bytes.Buffer
		w := &writer{out: &asManifest, checksum: newChecksum()}
		w.add([]byte(signature))
		w.frame(versionFrame, binary.BigEndian.AppendUint32(nil, Format))
		w.frame(manifestFrame, data)
		other := newWriter(&asRecords, Format, manifestFor(2))
		other.frame(recordsFrame, data)
		for _, w := range []*writer{w, other} {
			w.endGroup()
			w.endGroup()
			if err := w.end(); err != nil {
				t.Skip(err)
			}
		}
		for _, file := range [][]byte{data, asManifest.Bytes(), asRecords.Bytes()} {
			groups, err := decode(file)
			if err != nil {
				if !slices.ContainsFunc([]error{ErrForeign, ErrNewer, ErrCutOff, ErrDamaged}, func(cause error) bool { return errors.Is(err, cause) }) {
					t.Fatalf("refused without a cause: %v", err)
				}
			} else if again, err := decode(encode(t, Format, groups)); err != nil || !reflect.DeepEqual(again, groups) {
				t.Fatalf("read %q, and after writing that, %q (error: %v)", groups, again, err)
			}
		}
	})
}
