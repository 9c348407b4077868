package keys

import (
	"bytes"
	"cmp"
	"math"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

func idOf(data []byte) (id ids.ID) {
	copy(id[:], data)
	return id
}

// A list's range contains its own keys, and none of another project or idempotency key.
func FuzzListsKeepApart(f *testing.F) {
	highest := bytes.Repeat([]byte{0xff}, ids.Size)
	f.Add([]byte{1}, []byte{1}, highest, "key", "key\x00")
	f.Add(highest, highest[1:], []byte{}, "", "\xff")
	f.Add([]byte{}, []byte{}, highest, "\xff\xff", "\xff\xff")
	f.Fuzz(func(t *testing.T, project, otherProject, last []byte, text, otherText string) {
		if max(len(text), len(otherText)) > math.MaxUint16 {
			t.Skip("ingest refuses far shorter keys")
		}
		own, other, id := idOf(project), idOf(otherProject), idOf(last)
		check := func(list, otherList []byte, same bool) {
			key := With(otherList, id)
			if inside := bytes.Compare(list, key) <= 0 && bytes.Compare(key, End(list)) < 0; inside != same {
				t.Fatalf("key %x is in list %x: %t", key, list, inside)
			}
			if Project(key) != other || LastID(key) != id {
				t.Fatalf("key %x is not read as of project %x and id %x", key, other, id)
			}
		}
		check(Events(nil, own), Events(nil, other), own == other)
		check(Events(nil, own), Jobs(nil, other), false)
		check(Deliveries(nil, own), Deliveries(nil, other), own == other)
		check(Idempotency(nil, own, text), Idempotency(nil, other, otherText), own == other && text == otherText)
	})
}

// A marker reads back as written, and markers sort by the time that they are due.
func FuzzMarker(f *testing.F) {
	f.Add(int64(255), int64(256), true, []byte{1}, int64(0), int64(math.MaxInt64))
	f.Add(int64(1_800_000_000_000), int64(0), false, []byte{}, int64(-1), int64(1))
	f.Fuzz(func(t *testing.T, dueMS, otherDueMS int64, history bool, project []byte, fromMS, beforeMS int64) {
		m := Marker{DueMS: dueMS, History: history, Project: idOf(project), FromMS: fromMS, BeforeMS: beforeMS}
		if got := ParseMarker(m.Key(nil)); got != m {
			t.Fatalf("%+v was read as %+v", m, got)
		}
		other := Marker{DueMS: otherDueMS}
		if order := cmp.Compare(dueMS, otherDueMS); min(dueMS, otherDueMS) >= 0 && order != 0 && bytes.Compare(m.Key(nil), other.Key(nil)) != order {
			t.Fatalf("%+v and %+v are out of order", m, other)
		}
	})
}
