package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/hookwheel/hookwheel/controlplane/backup"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/identity"
)

// Restore turns a backup into the data directory of a new cluster of one. It
// reads the file twice, and writes nothing unless the first reading finds it whole.
func Restore(ctx context.Context, file io.ReadSeeker, dataDir string) (*backup.Manifest, error) {
	if err := checkEmpty(dataDir); err != nil {
		return nil, err
	}
	manifest, err := backup.Verify(interruptible{ctx, file})
	if err == nil {
		err = cluster.CheckRestorable(manifest)
	}
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	reader, err := backup.NewReader(interruptible{ctx, file})
	if err != nil {
		return nil, err
	}
	return manifest, fill(ctx, dataDir, reader)
}

func fill(ctx context.Context, dataDir string, from *backup.Reader) (err error) {
	dir, err := identity.Open(dataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	// The first reading took time, and only now is the directory locked.
	if err := checkEmpty(dataDir); err != nil {
		return err
	}
	if err := cluster.Restore(ctx, dir, from); err != nil {
		return errors.Join(err, os.RemoveAll(dir.Store()))
	}
	return nil
}

func checkEmpty(dataDir string) error {
	entries, err := os.ReadDir(dataDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--data-dir: %w", err)
	}
	for _, entry := range entries {
		// A new file system has lost+found.
		if name := entry.Name(); name != "lost+found" && name != identity.LockFile {
			return fmt.Errorf("data directory %s is not empty (it holds %s): empty it, or choose another --data-dir", dataDir, name)
		}
	}
	return nil
}

// interruptible is a reader that fails once ctx has ended.
type interruptible struct {
	ctx context.Context
	in  io.Reader
}

func (r interruptible) Read(into []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.in.Read(into)
}
