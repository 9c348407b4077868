package smalldisk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestFillAndFree(t *testing.T) {
	disk, err := Mount(filepath.Join(t.TempDir(), "disk"))
	if err != nil {
		t.Skip(err)
	}
	write := func(name string) error {
		return os.WriteFile(filepath.Join(disk.Dir, name), make([]byte, 1<<20), 0o600)
	}
	if err := errors.Join(write("before"), disk.Fill()); err != nil {
		t.Error(err)
	}
	if err := write("while full"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write to the full disk gave %v; want ENOSPC", err)
	}
	if err := errors.Join(disk.Free(), write("after"), disk.Close()); err != nil {
		t.Error(err)
	}
}
