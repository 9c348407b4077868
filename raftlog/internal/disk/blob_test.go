package disk

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// damagedStore returns a store with the keys 0 to 99, whose one blob file is damaged before it is first read.
func damagedStore(t *testing.T, damage func(path string, content []byte) error) (db *pebble.DB, failures <-chan error) {
	t.Helper()
	dir, failed := t.TempDir(), make(chan error, 100)
	d := New(t.Context(), Config{FS: vfs.Default, Dir: dir, Logger: slog.Default(), Fail: func(err error) { failed <- err }})
	options := new(pebble.Options)
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 256, MaxBlobReferenceDepth: 1000, TargetGarbageRatio: 0.1}
	}
	db, err := d.OpenPebble(dir, options)
	must(t, err)
	random := rand.NewChaCha8([32]byte{})
	for key := range byte(100) {
		value := make([]byte, 1000)
		_, _ = random.Read(value)
		must(t, db.Set([]byte{key}, value, pebble.NoSync))
	}
	must(t, db.Flush())
	paths, err := filepath.Glob(filepath.Join(dir, "*.blob"))
	must(t, err)
	content, err := os.ReadFile(paths[0])
	must(t, err)
	must(t, damage(paths[0], content))
	return db, failed
}

func flipByte(at func(size int) int) func(string, []byte) error {
	return func(path string, content []byte) error {
		content[at(len(content))] ^= 0xff
		return os.WriteFile(path, content, 0o600)
	}
}

func TestABlobFileThatCannotBeOpenedIsReportedAsDamage(t *testing.T) {
	for name, damage := range map[string]func(string, []byte) error{
		"cut":          func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
		"empty":        func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"missing":      func(path string, _ []byte) error { return os.Remove(path) },
		"a bad footer": flipByte(func(size int) int { return size - 20 }),
	} {
		db, failures := damagedStore(t, damage)
		_, closer, err := db.Get([]byte{0})
		must(t, err)
		if err := closer.Close(); !errors.Is(err, ErrDamaged) || len(failures) == 0 {
			t.Errorf("%s: the read gave %v, and %d failures were reported", name, err, len(failures))
		}
		must(t, db.Close())
	}
}

func TestABadBlockInABlobFileThatIsRewrittenIsReportedAsDamage(t *testing.T) {
	db, failures := damagedStore(t, flipByte(func(size int) int { return size * 3 / 4 }))
	must(t, db.Compact(t.Context(), []byte{0}, []byte{100}, false))
	for key := range byte(50) {
		must(t, db.Delete([]byte{key}, pebble.NoSync))
	}
	must(t, db.Flush())
	must(t, db.Compact(t.Context(), []byte{0}, []byte{100}, false))
	if err := <-failures; !errors.Is(err, ErrDamaged) { // The store is now halted, and cannot be closed.
		t.Error(err)
	}
}
