package payload

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func TestBodiesAreJSONOfTheExactSize(t *testing.T) {
	for _, size := range []int{MinBytes, 1 << 10, 8<<10 + 1} {
		set := NewSet(1, size, 0)
		for number := range 300 {
			body := set.Append(nil, number)
			if len(body) != size || !json.Valid(body) {
				t.Fatalf("body %d has %d bytes, want %d of JSON: %s", number, len(body), size, body)
			}
			if got, found := set.Number(body); !found || got != number || !set.Intact(body, number) {
				t.Fatalf("body %d was read as %d, %t", number, got, found)
			}
		}
	}
}

func TestAnyChangeIsNoticed(t *testing.T) {
	set := NewSet(1, 256, 0)
	body := set.Append(nil, 7)
	for i := range body {
		changed := bytes.Clone(body)
		changed[i] ^= 1
		if set.Intact(changed, 7) || set.Intact(body[:i], 7) {
			t.Errorf("a change or a cut at byte %d passed", i)
		}
	}
	if _, found := NewSet(2, 256, 0).Number(body); found {
		t.Error("another seed's body was recognised")
	}
}

func TestBodiesCompressLikeRealOnes(t *testing.T) {
	set := NewSet(1, 1<<10, 0)
	var plain []byte
	for number := range 200 {
		plain = set.Append(plain, number)
	}
	var packed bytes.Buffer
	writer, _ := flate.NewWriter(&packed, flate.BestSpeed)
	if _, err := writer.Write(plain); err != nil || writer.Close() != nil {
		t.Fatal(err)
	}
	if ratio := float64(len(plain)) / float64(packed.Len()); ratio < 1.5 || ratio > 3 {
		t.Errorf("they compress %.1f to 1; want 1.5 to 3", ratio)
	}
}

func TestLargeBodiesTakeTheirShare(t *testing.T) {
	set := NewSet(1, 1<<10, 3)
	for number, want := range []int{1 << 10, 1 << 10, LargeBytes, 1 << 10} {
		if body := set.Append(nil, number); len(body) != want || !set.Intact(body, number) {
			t.Errorf("body %d has %d bytes; want %d, intact", number, len(body), want)
		}
	}
}

func TestSamplesStayJSONAndTheirCopiesDiffer(t *testing.T) {
	dir := t.TempDir()
	if _, err := ReadSamples(dir); err == nil {
		t.Error("an empty directory was taken")
	}
	const sample = `{ "id": 1234567890, "n": -1.05e12, "text": "\ud83d\ude00 \\u12"}`
	for name, content := range map[string]string{"a.json": " " + sample + "\n", "list.json": "[1]", "empty.json": "{}", "b.txt": sample} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	samples, err := ReadSamples(dir)
	if err != nil || len(samples) != 1 {
		t.Fatalf("got %q, %v; want one sample", samples, err)
	}
	set, documents := NewSampleSet(1, samples), map[string]bool{}
	for number := range 20 {
		body := set.Append(nil, number)
		if got, size, intact := set.Leading(append(body, '}')); !json.Valid(body) || !intact || got != number || size != len(body) ||
			!bytes.Contains(body, []byte(`\ud83d\ude00`)) {
			t.Fatalf("body %d is %s", number, body)
		}
		documents[string(body[stampBytes:])] = true
	}
	if len(documents) != 20 {
		t.Errorf("only %d of 20 copies differ", len(documents))
	}
}
