package keys

import (
	"bytes"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

func TestQualifiedKeysAreFoundByTheirIDAlone(t *testing.T) {
	project, all := ids.ID{1}, []string{"a", "ab", "b", Qualify("a", [ids.Size]byte{7})}
	for _, id := range all {
		key := Qualify(id, [ids.Size]byte{0xff, 2})
		if got := Unqualified(key); got != id {
			t.Errorf("Unqualified(%q) = %q, want %q", key, got, id)
		}
		for _, sought := range all {
			if found := bytes.HasPrefix(Idempotency(nil, project, key), QualifiedIdempotency(nil, project, sought)); found != (sought == id) {
				t.Errorf("a search for %q finds %q: %t", sought, key, found)
			}
		}
	}
	const plain = "72d3162e-cc78-11e3-81ab-4c9367dc0958"
	if got := Unqualified(plain); got != plain {
		t.Errorf("Unqualified(%q) = %q", plain, got)
	}
}
