package header

import (
	"bufio"
	"bytes"
	"maps"
	"net/textproto"
	"slices"
	"testing"
)

// The standard library, standing in for a recipient, finds in a block exactly the headers that we do.
func FuzzRecipientsReadTheSame(f *testing.F) {
	for _, c := range forwardableCases {
		f.Add([]byte(c.raw), "a\r\nInjected: 1\r\n\r\nbody")
	}
	f.Fuzz(func(t *testing.T, raw []byte, value string) {
		forwarded := Forwardable(nil, raw)
		block := Append(bytes.Clone(forwarded), "X-Added", value)
		if added := block[len(forwarded):]; bytes.Count(added, []byte("\n")) != 1 || bytes.Count(added, []byte("\r")) != 1 {
			t.Fatalf("one value became %q", added)
		}
		ours := textproto.MIMEHeader{}
		for name, value := range All(block) {
			ours.Add(string(name), string(value))
		}
		wire := bufio.NewReader(bytes.NewReader(append(block, "\r\n"...)))
		theirs, err := textproto.NewReader(wire).ReadMIMEHeader()
		if err != nil || wire.Buffered() > 0 || !maps.EqualFunc(ours, theirs, slices.Equal) {
			t.Fatalf("%q is %q to us, and %q to net/textproto (error: %v)", block, ours, theirs, err)
		}
	})
}
