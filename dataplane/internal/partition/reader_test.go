package partition_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
)

func TestAValueInADamagedBlobFileIsAnErrorAndNotEmpty(t *testing.T) {
	dir, key, value := t.TempDir(), []byte("key"), make([]byte, 10_000)
	options := &pebble.Options{FormatMajorVersion: pebble.FormatValueSeparation}
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 256, MaxBlobReferenceDepth: 10, TargetGarbageRatio: 1}
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	if err := errors.Join(db.Set(key, value, pebble.NoSync), db.Flush()); err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.blob"))
	content, err := os.ReadFile(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	content[len(content)/2] ^= 0xff
	if err := os.WriteFile(paths[0], content, 0o600); err != nil {
		t.Fatal(err)
	}

	found, err := partition.Reader{Store: db}.Value(key, func(value []byte) error {
		t.Errorf("a value of %d bytes was used", len(value))
		return nil
	})
	if found || !pebble.IsCorruptionError(err) {
		t.Errorf("found is %v, and the error is %v", found, err)
	}
}
