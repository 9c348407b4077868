package raftlog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
	"github.com/hookwheel/hookwheel/raftlog/internal/logstore"
	"github.com/hookwheel/hookwheel/raftlog/internal/segment"
)

// layoutVersion covers the directory's layout, the records in bbolt, the state's
// own keys, and the version of Pebble's format.
const layoutVersion = 1

const (
	groupPrefix   = "group-"
	removedPrefix = "removed-"
	logDir        = "log"
)

type identity struct {
	Layout int    `json:"layout"`
	Node   NodeID `json:"node"`
}

func newerFormat(what string, found, known uint64) error {
	return fmt.Errorf("%w: %s has format %d, and this binary reads up to %d. Run the newer version", ErrNewerFormat, what, found, known)
}

func (h *Host) path(names ...string) string {
	return h.disk.FS.PathJoin(append([]string{h.config.Dir}, names...)...)
}

func (h *Host) groupPath(id GroupID, names ...string) string {
	return h.path(append([]string{fmt.Sprint(groupPrefix, id)}, names...)...)
}

func (h *Host) boltPath(id GroupID) string { return h.groupPath(id) + ".db" }

func (h *Host) openDirectory() (err error) {
	if err := h.disk.MakeDir(h.config.Dir); err != nil {
		return fmt.Errorf("creating the data directory: %w", err)
	}
	if h.lock, err = h.disk.FS.Lock(h.path("LOCK")); err != nil {
		if _, system := errors.AsType[*fs.PathError](err); system && !errors.Is(err, syscall.EAGAIN) {
			return fmt.Errorf("opening the data directory: %w", err)
		}
		return fmt.Errorf("%w: another process has locked %s. Stop it, or choose another directory", ErrLocked, h.config.Dir)
	}
	if err = h.checkIdentity(); err == nil {
		err = h.openOrReplaceLogs()
	}
	if err == nil {
		if err = h.finishRemovals(); err != nil {
			_ = h.closeLogs()
		}
	}
	if err != nil {
		_ = h.lock.Close()
	}
	return err
}

// openLogs opens the shared log, with segments small enough for each truncation to free some.
func (h *Host) openLogs() error {
	const least, most = 64 << 10, 16 << 20
	logs, err := segment.Open(h.disk, h.path(logDir), int(min(max(h.config.SnapshotBytes/2, least), most)))
	if newer, ok := errors.AsType[segment.VersionError](err); ok {
		return newerFormat(h.path(logDir), uint64(newer.Found), segment.Version)
	}
	h.logs.Store(logs)
	return err
}

func (h *Host) closeLogs() error {
	if logs := h.logs.Load(); logs != nil {
		return logs.Close()
	}
	return nil
}

func (h *Host) checkIdentity() error {
	path := h.path("IDENTITY")
	data, err := h.disk.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if data, err = json.Marshal(identity{Layout: layoutVersion, Node: h.id}); err != nil {
			return err
		}
		return h.disk.WriteFile(path, append(data, '\n'))
	} else if err != nil {
		return err
	}
	var stored identity
	if err := json.Unmarshal(data, &stored); err != nil {
		return disk.Damaged(path, err)
	}
	if stored.Layout > layoutVersion {
		return newerFormat(h.config.Dir, uint64(stored.Layout), layoutVersion)
	}
	if stored.Node != h.id {
		return fmt.Errorf("%s holds the data of node %s, and this is node %s", h.config.Dir, stored.Node, h.id)
	}
	return nil
}

// Stored lists the groups that have a replica in the directory, running or not.
func (h *Host) Stored() ([]GroupID, error) { return h.listGroups(groupPrefix) }

func (h *Host) listGroups(prefix string) ([]GroupID, error) {
	names, err := h.disk.FS.List(h.config.Dir)
	var groups []GroupID
	for _, name := range names {
		if number, found := strings.CutPrefix(name, prefix); found {
			if id, err := strconv.ParseUint(number, 10, 32); err == nil {
				groups = append(groups, GroupID(id))
			}
		}
	}
	slices.Sort(groups)
	return groups, err
}

// erase deletes a stopped replica. The rename decides it: after a crash, Open
// does the rest, so that no replica is ever left with only some of its parts.
func (h *Host) erase(id GroupID) error {
	// A replica whose directory is missing may still have a log and a term.
	if err := h.disk.MakeDir(h.groupPath(id)); err != nil {
		return err
	}
	if err := h.disk.Rename(h.groupPath(id), h.path(fmt.Sprint(removedPrefix, id))); err != nil {
		return err
	}
	return h.finishRemovals()
}

func (h *Host) finishRemovals() error {
	removed, err := h.listGroups(removedPrefix)
	for _, id := range removed {
		err = errors.Join(err, h.finishRemoval(id))
	}
	return err
}

func (h *Host) finishRemoval(id GroupID) error {
	dir := h.path(fmt.Sprint(removedPrefix, id))
	if logs := h.logs.Load(); logs != nil {
		if err := cmp.Or(logstore.Erase(logs.Group(uint32(id))), logs.Shrink()); err != nil {
			return err
		}
	}
	if err := os.Remove(h.boltPath(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := h.disk.FS.RemoveAll(dir); err != nil {
		return err
	}
	return h.disk.SyncDir(h.config.Dir)
}
