package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble panics, instead of reporting damage, when it opens a blob file that is missing or has a bad
// footer, and when it rewrites one that has a bad block. Both are therefore checked here first.

// storeFS is the file system as a Pebble store sees it.
type storeFS struct {
	vfs.FS
	disk *Disk
}

func (s storeFS) Unwrap() vfs.FS { return s.FS }

func (s storeFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := s.FS.Open(name, options...)
	switch {
	case !strings.HasSuffix(name, ".blob"):
		return file, err
	case err == nil:
		if err = checkFooter(file); err == nil {
			return file, nil
		}
		_ = file.Close() // The damage is the error that matters.
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	damage := Damaged(name, errors.New(err.Error())) // Pebble must not find its own kinds of error in it.
	s.disk.config.Fail(damage)
	return nil, damage
}

func checkFooter(file vfs.File) error {
	readable, err := sstable.NewSimpleReadable(file)
	if err == nil {
		_, err = blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	}
	return err
}

// checkRewrites verifies a blob file before the store in dir rewrites it. That happens once the new file
// is created, since Pebble announces the rewrite with its mutex held. A store rewrites one file at a time.
func (d *Disk) checkRewrites(dir string) pebble.EventListener {
	var latest atomic.Pointer[pebble.BlobFileRewriteInfo]
	return pebble.EventListener{
		BlobFileRewriteBegin: func(rewrite pebble.BlobFileRewriteInfo) { latest.Store(&rewrite) },
		BlobFileCreated: func(created pebble.BlobFileCreateInfo) {
			rewrite := latest.Load()
			if rewrite == nil || rewrite.JobID != created.JobID {
				return
			}
			path := d.FS.PathJoin(dir, fmt.Sprintf("%s.blob", rewrite.Input.DiskFileNum))
			if err := d.Verify(context.Background(), path); errors.Is(err, ErrDamaged) {
				d.Halt(err)
			}
		},
	}
}
