package disk

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
)

// IsImmutable reports whether name is that of one of Pebble's tables or blob files, which never change once written.
func IsImmutable(name string) bool {
	return strings.HasSuffix(name, ".sst") || strings.HasSuffix(name, ".blob")
}

// Verify checks every block of a table or blob file against the checksum that Pebble
// wrote with it. The error wraps ErrDamaged if the file could be opened.
func (d *Disk) Verify(ctx context.Context, path string) error {
	file, err := d.FS.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	defer readable.Close()
	if strings.HasSuffix(path, ".blob") {
		err = verifyBlobFile(ctx, unclosed{readable})
	} else {
		err = verifyTable(ctx, unclosed{readable})
	}
	if err != nil {
		return Damaged(path, err)
	}
	return nil
}

// unclosed keeps a file open, since Pebble's readers close theirs on some paths and not on others.
type unclosed struct{ objstorage.Readable }

func (unclosed) Close() error { return nil }

func verifyTable(ctx context.Context, file objstorage.Readable) error {
	var options pebble.Options
	options.EnsureDefaults()
	reader, err := sstable.NewReader(ctx, file, options.MakeReaderOptions())
	if err != nil {
		return err
	}
	return errors.Join(reader.ValidateBlockChecksums(), reader.Close())
}

// verifyBlobFile reads the blocks' offsets from the index block itself, since Pebble has
// no call that checks a blob file. The layout is that of the format which OpenPebble names.
func verifyBlobFile(ctx context.Context, file objstorage.Readable) error {
	const (
		indexHeaderBytes = 4
		offsetsColumn    = 1
		readBytes        = 1 << 20
	)
	reader, err := blob.NewFileReader(ctx, file, blob.FileReaderOptions{})
	if err != nil {
		return err
	}
	defer reader.Close()
	index, err := reader.ReadIndexBlock(ctx, block.NoReadEnv, nil)
	if err != nil {
		return err
	}
	defer index.Release()
	var columns colblk.BlockDecoder
	columns.Init(index.BlockData(), indexHeaderBytes)
	offsets := colblk.DecodeColumn(&columns, offsetsColumn, columns.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)

	var buffer []byte
	var bufferAt uint64
	for i := range columns.Rows() {
		start, end := offsets.At(i), offsets.At(i+1)
		if end > bufferAt+uint64(len(buffer)) {
			size := min(max(end-start, readBytes), uint64(file.Size())-start)
			buffer, bufferAt = slices.Grow(buffer[:0], int(size))[:size], start
			if err := file.ReadAt(ctx, buffer, int64(start)); err != nil {
				return err
			}
		}
		handle := block.Handle{Offset: start, Length: end - start - block.TrailerLen}
		if err := block.ValidateChecksum(block.ChecksumTypeCRC32c, buffer[start-bufferAt:], handle); err != nil {
			return err
		}
	}
	return nil
}
