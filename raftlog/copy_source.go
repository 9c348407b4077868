package raftlog

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/raftlog/internal/wire"
)

const (
	copyChunkBytes = 1 << 20
	// copyStall bounds each step of a copy, however long the whole takes.
	copyStall = time.Minute
	// storeIDFile is in a state's directory, and so goes when another state replaces it.
	storeIDFile = "STORE-ID"
)

// The first byte of a request to serviceFiles.
const (
	// filesList takes a snapshot in place of the last one. It is answered with a snapshot in JSON.
	filesList = iota + 1
	// filesRead has a file's place in the list and an offset. It is answered with a chunk, and then a byte that says whether the host is busy.
	filesRead
	// filesVerify has a file's place in the list, and asks the source to check its own copy.
	filesVerify
)

// snapshot lists the files of a state as of one moment.
type snapshot struct {
	// Store names the store. Within one, a table or blob file's name always means the same bytes.
	Store string
	// The state has applied at least Index, and has at most Format.
	Index, Format uint64
	Files         []snapshotFile
}

type snapshotFile struct {
	Name string
	Size int64
}

// fileServer is the source's end of one connection. Its snapshot is made of hard
// links, so it costs no copying, and lasts for as long as the connection.
type fileServer struct {
	group    *Group
	dir      string
	snapshot snapshot
	open     vfs.File
	openName string
	chunk    []byte
}

func (h *Host) serveFiles(ctx context.Context, conn *wire.Conn) {
	s := new(fileServer)
	defer s.release()
	// A receiver that has gone quiet must not keep deleted files on the disk.
	h.answerUntilIdle(ctx, conn, copyStall, func(ctx context.Context, g *Group, request []byte) ([]byte, error) {
		d := decoder{data: request}
		kind := d.number()
		if kind == filesList {
			return s.list(ctx, g)
		}
		place := d.number()
		if place >= uint64(len(s.snapshot.Files)) {
			return nil, errMalformed
		}
		file := s.snapshot.Files[place]
		if kind == filesVerify {
			return nil, h.failIfDamaged(h.disk.Verify(ctx, h.disk.FS.PathJoin(s.dir, file.Name)))
		}
		return s.read(file, int64(d.number()))
	})
}

func (s *fileServer) list(ctx context.Context, g *Group) ([]byte, error) {
	s.release()
	s.group, s.dir = g, g.stores.path(outgoingDir, rand.Text())
	err := g.state.use(func(db *pebble.DB) (err error) {
		if s.snapshot.Store, err = g.stores.storeID(); err != nil {
			return err
		}
		before, err := positionOf(db, false)
		if err != nil {
			return err
		}
		// A checkpoint has only what is flushed.
		ctx, cancel := joinContexts(ctx, g.ctx)
		defer cancel()
		if err := flush(ctx, db); err != nil {
			return err
		}
		if err := db.Checkpoint(s.dir); err != nil {
			return err
		}
		after, err := positionOf(db, false)
		s.snapshot.Index, s.snapshot.Format = before.index, after.format
		return err
	})
	if err != nil {
		return nil, g.noticeDamage(err)
	}
	names, err := g.host.disk.FS.List(s.dir)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		info, err := g.host.disk.FS.Stat(g.host.disk.FS.PathJoin(s.dir, name))
		if err != nil {
			return nil, err
		}
		s.snapshot.Files = append(s.snapshot.Files, snapshotFile{Name: name, Size: info.Size()})
	}
	return json.Marshal(s.snapshot)
}

func (s *fileServer) read(file snapshotFile, offset int64) (_ []byte, err error) {
	h := s.group.host
	if offset < 0 || offset >= file.Size {
		return nil, errMalformed
	}
	if file.Name != s.openName {
		s.closeFile()
		if s.open, err = h.disk.FS.Open(h.disk.FS.PathJoin(s.dir, file.Name), vfs.SequentialReadsOption); err != nil {
			return nil, err
		}
		s.openName = file.Name
	}
	size := int(min(file.Size-offset, copyChunkBytes))
	s.chunk = slices.Grow(s.chunk[:0], size+1)[:size]
	if n, err := s.open.ReadAt(s.chunk, offset); n < size {
		return nil, fmt.Errorf("reading %s: %w", file.Name, errors.Join(err, io.ErrUnexpectedEOF))
	}
	return append(s.chunk, byte(flag(h.busy()))), nil
}

func (s *fileServer) closeFile() {
	if s.openName != "" {
		_ = s.open.Close() // It was only read.
		s.openName = ""
	}
}

func (s *fileServer) release() {
	if s.closeFile(); s.dir != "" {
		_ = s.group.host.disk.FS.RemoveAll(s.dir) // What a failure leaves goes with the next start.
	}
	s.dir, s.snapshot = "", snapshot{}
}

// storeID returns the name of the present state's store, which it makes on first use.
func (s *stores) storeID() (string, error) {
	s.naming.Lock()
	defer s.naming.Unlock()
	path := s.path(stateDir, storeIDFile)
	id, err := s.host.disk.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text())
		err = s.host.disk.WriteFile(path, id)
	}
	return string(id), err
}
