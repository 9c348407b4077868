package segment

import (
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

// On a real file system, writes bypass the kernel's cache and reads go through it.
func TestEntriesOfAnySizeAreReadBackFromARealDisk(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	d := disk.New(t.Context(), disk.Config{FS: vfs.Default, Dir: dir, Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { panic(err) }})
	s, err := Open(d, filepath.Join(dir, "log"), 16*pageBytes)
	must(t, err)
	var written []*raft.Log
	for index := uint64(1); index <= 100; index++ {
		size := random.IntN(2 * pageBytes)
		if index == 50 {
			size = retainedBufferBytes + 1
		}
		written = append(written, newEntry(index, 1, size))
		must(t, s.Group(1).Append(written[index-1:]))
		var read raft.Log
		if must(t, s.Group(1).Read(index, &read)); !sameEntries([]*raft.Log{&read}, written[index-1:]) {
			t.Fatalf("entry %d changed", index)
		}
	}
	must(t, s.Close())
	s, err = Open(d, filepath.Join(dir, "log"), 16*pageBytes)
	if must(t, err); !sameEntries(readAll(t, s.Group(1)), written) {
		t.Error("the entries changed with a restart")
	}
	must(t, s.Close())
}
