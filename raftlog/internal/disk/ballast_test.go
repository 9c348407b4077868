package disk

import (
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// withoutPreallocation is a file system as Pebble presents macOS's: preallocating succeeds and does nothing.
type withoutPreallocation struct{ vfs.FS }

type unallocatedFile struct{ vfs.File }

func (unallocatedFile) Preallocate(_, _ int64) error { return nil }

func (f withoutPreallocation) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := f.FS.OpenReadWrite(name, category, options...)
	return unallocatedFile{file}, err
}

func TestTheBallastTakesUpSpaceWithOrWithoutPreallocation(t *testing.T) {
	const ballastBytes = 1 << 20
	for name, fs := range map[string]vfs.FS{"with": vfs.Default, "without": withoutPreallocation{vfs.Default}} {
		dir := t.TempDir()
		New(t.Context(), Config{FS: fs, Dir: dir, MinFreeBytes: 2 * ballastBytes, Logger: slog.Default()}).Low()
		info, err := os.Stat(filepath.Join(dir, "BALLAST"))
		if err != nil {
			t.Fatal(err)
		}
		if taken := info.Sys().(*syscall.Stat_t).Blocks * 512; taken < ballastBytes {
			t.Errorf("%s preallocation the ballast takes up %d bytes, want %d", name, taken, ballastBytes)
		}
	}
}
