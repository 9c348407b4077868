package partition

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
)

func TestReadsAgreeWithGet(t *testing.T) {
	options := &pebble.Options{FS: vfs.NewMem(), DisableWAL: true}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open("", options)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	defer db.Close()
	random := rand.New(rand.NewPCG(1, 2))
	newKey := func() []byte {
		id := ids.ID{byte(random.IntN(64))}
		return [...][]byte{keys.Receipt(nil, random.Int64N(4), id), keys.Idempotency(nil, id, "key"), keys.With(keys.Events(nil, id), id)}[random.IntN(3)]
	}
	r, found := reads{Reader: db}, 0
	for round := range 200 {
		switch key := newKey(); random.IntN(8) {
		case 0:
			check(db.DeleteRange(key[:len(key)-ids.Size], keys.End(key[:len(key)-ids.Size]), pebble.NoSync))
		case 1:
			check(db.Delete(key, pebble.NoSync))
		case 2:
			check(db.Flush())
		case 3:
			check(db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
		default:
			check(db.Set(key, bytes.Repeat([]byte{byte(round)}, round%3), pebble.NoSync))
		}
		r.filterDebt = int64(round%2) * 2 * mostFilterBytes
		for range 50 {
			key := newKey()
			var got, want []byte
			isThere, err := Reader{&r}.Value(key, func(value []byte) error { got = bytes.Clone(value); return nil })
			shouldBe, wantErr := Reader{db}.Value(key, func(value []byte) error { want = bytes.Clone(value); return nil })
			if check(errors.Join(err, wantErr)); isThere != shouldBe || !bytes.Equal(got, want) {
				t.Fatalf("round %d, key %x: got %v and %x, want %v and %x", round, key, isThere, got, shouldBe, want)
			} else if isThere {
				found++
			}
		}
		check(r.finish())
	}
	if found == 0 {
		t.Error("no key was ever there")
	}
}
