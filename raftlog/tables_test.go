package raftlog

import (
	"encoding/binary"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestOnlyLargeFlushesAreCutByKind(t *testing.T) {
	const kinds = "aep"
	for _, test := range []struct{ keys, tables int }{{10, 1}, {12_000, len(kinds)}} {
		options := stateOptions(FullMemTableBytes, false)
		options.FS = vfs.NewMem()
		db, err := pebble.Open("state", options)
		if err != nil {
			t.Fatal(err)
		}
		batch := db.NewBatch()
		for n := range test.keys {
			for _, kind := range []byte(kinds) {
				_ = batch.Set(binary.BigEndian.AppendUint32([]byte{kind}, uint32(n)), make([]byte, 200), nil)
			}
		}
		if err := batch.Commit(pebble.NoSync); err != nil {
			t.Fatal(err)
		}
		if err := db.Flush(); err != nil {
			t.Fatal(err)
		}
		if got := db.Metrics().Total().TablesCount; got != int64(test.tables) {
			t.Errorf("%d keys of each kind made %d tables, want %d", test.keys, got, test.tables)
		}
		if err := db.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
