package ids

import (
	"strings"
	"testing"
)

// An id has exactly one text, and texts sort as their ids do.
func FuzzText(f *testing.F) {
	const text = "evt_06gz3k9qw8000003p1c7vh4m2r"
	for _, seed := range []string{text, strings.ToUpper(text), text[:len(text)-1] + "s", text[:len(text)-1] + "\n", "evt_" + strings.Repeat("0", textLength)} {
		f.Add(seed, []byte("sixteen raw byte"))
	}
	f.Fuzz(func(t *testing.T, text string, raw []byte) {
		other := FromBytes(raw)
		if back, ok := Event.Parse(Event.Format(other)); back != other || ok == other.IsZero() {
			t.Fatalf("%x came back as %x, %t", other, back, ok)
		}
		if id, ok := Event.Parse(text); ok && strings.Compare(text, Event.Format(other)) != id.Compare(other) {
			t.Fatalf("%q, read as %x, does not sort against %x as its id does", text, id, other)
		}
	})
}
