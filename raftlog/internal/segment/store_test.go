package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

// fill appends entries of a kilobyte, each in a write of its own.
func fill(t testing.TB, log Log, count int) {
	t.Helper()
	for range count {
		_, last, _ := log.Bounds()
		must(t, log.Append([]*raft.Log{newEntry(last+1, 1, 1000)}))
	}
}

func rewrite(t *testing.T, fs vfs.FS, path string, change func([]byte) []byte) {
	t.Helper()
	file, err := fs.Open(path)
	must(t, err)
	data, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	file, err = fs.Create(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = file.Write(change(data))
	must(t, errors.Join(err, file.Close()))
}

func flip(at int) func([]byte) []byte {
	return func(data []byte) []byte { data[at] ^= 4; return data }
}

func TestDamageToSyncedDataIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	fs := vfs.NewCrashableMem()
	s := open(t, fs)
	fill(t, s.Group(1), 40)
	ends := map[string]int{testDir + tailSuffix: labelBytes}
	for _, seg := range s.segments {
		ends[s.path(seg.number)] = seg.end
	}
	for path, end := range ends {
		refused := func(what string, at int, harm func(*vfs.MemFS)) {
			killed := cut(fs, 100, random)
			harm(killed)
			if _, err := tryOpen(t, killed); !errors.Is(err, disk.ErrDamaged) || !strings.Contains(err.Error(), path) {
				t.Fatalf("%s %s at byte %d: %v", path, what, at, err)
			}
		}
		refused("removed", 0, func(fs *vfs.MemFS) { must(t, fs.Remove(path)) })
		for at := end - 1; at >= 0; at -= 1 + at/64 {
			refused("flipped", at, func(fs *vfs.MemFS) { rewrite(t, fs, path, flip(at)) })
			refused("cut", at, func(fs *vfs.MemFS) { rewrite(t, fs, path, func(data []byte) []byte { return data[:at] }) })
		}
	}
}

func TestLaterWritesExposeDamageWhenTheTailFileLags(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s := open(t, fs)
	fill(t, s.Group(1), 3)
	crashed := fs.CrashClone(vfs.CrashCloneCfg{})
	rewrite(t, crashed, s.path(1), flip(int(s.groups[1].list[1].offset)+sizeAt))
	if _, err := tryOpen(t, crashed); !errors.Is(err, disk.ErrDamaged) {
		t.Errorf("Open: %v", err)
	}
}

func TestDamageWhileOpenIsFoundByReading(t *testing.T) {
	s := open(t, vfs.NewMem())
	fill(t, s.Group(1), 1)
	_, err := s.head.file.WriteAt([]byte{0xff}, labelBytes+dataAt)
	must(t, err)
	if err := s.Group(1).Read(1, new(raft.Log)); !errors.Is(err, disk.ErrDamaged) {
		t.Errorf("Read: %v", err)
	}
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	fs := vfs.NewMem()
	must(t, open(t, fs).Close())
	rewrite(t, fs, testDir+tailSuffix, func(label []byte) []byte {
		label = label[:labelBytes-4]
		binary.BigEndian.PutUint32(label[4:], Version+1)
		return binary.BigEndian.AppendUint32(label, checksum(label))
	})
	if _, err := tryOpen(t, fs); !errors.Is(err, VersionError{Version + 1}) || errors.Is(err, disk.ErrDamaged) {
		t.Errorf("Open: %v", err)
	}
}

func TestNothingIsAcknowledgedAfterAFailedSync(t *testing.T) {
	for failing := 0; ; failing++ {
		fs, countdown := vfs.NewCrashableMem(), -1
		s := open(t, watched(fs, func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
				if countdown--; countdown == -1 {
					return syscall.EIO
				}
			}
			return nil
		}))
		log := s.Group(1)
		fill(t, log, 15) // The next entry starts a segment, and the drop retires this one.
		countdown = failing
		acked, err := uint64(15), log.Append([]*raft.Log{newEntry(16, 1, 1000)})
		if err == nil {
			acked, err = 16, log.DropBefore(16)
		}
		if countdown >= 0 {
			must(t, err)
			return // Every sync has had its turn.
		}
		if later := s.Group(2).Append([]*raft.Log{newEntry(1, 1, 1)}); !errors.Is(err, syscall.EIO) || !errors.Is(later, syscall.EIO) {
			t.Fatalf("sync %d failed, and the calls returned %v and %v", failing, err, later)
		}
		must(t, s.Close())
		must(t, open(t, fs.CrashClone(vfs.CrashCloneCfg{})).Group(1).Read(acked, new(raft.Log)))
	}
}

func TestWaitingGroupsShareOneSync(t *testing.T) {
	const groups = 8
	var syncs atomic.Int32
	s := open(t, watched(vfs.NewMem(), func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSync {
			syncs.Add(1)
		}
		return nil
	}))
	fill(t, s.Group(groups), 1)
	syncs.Store(0)
	s.writing.Lock()
	errs := make([]error, groups)
	var appends sync.WaitGroup
	for group := range uint32(groups) {
		appends.Go(func() { errs[group] = s.Group(group).Append([]*raft.Log{newEntry(1, 1, 100)}) })
	}
	for all := false; !all; runtime.Gosched() {
		s.mu.Lock()
		all = s.waiting != nil && len(s.waiting.records) == groups
		s.mu.Unlock()
	}
	s.writing.Unlock()
	appends.Wait()
	if err := errors.Join(errs...); err != nil || syncs.Load() != 1 {
		t.Errorf("%d syncs: %v", syncs.Load(), err)
	}
}

func TestQuietGroupsPinNoDiskAndFilesAreRecycled(t *testing.T) {
	fs, created := vfs.NewMem(), 0
	s := open(t, watched(fs, func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate {
			created++
		}
		return nil
	}))
	files := func() int {
		names, err := fs.List(testDir)
		must(t, err)
		return len(names)
	}
	idle, slow, busy := s.Group(1), s.Group(2), s.Group(3)
	fill(t, idle, 30)
	for round := range uint64(100) { // 200 segments, of which 9 are live at the end
		fill(t, slow, 1)
		fill(t, busy, 30)
		must(t, busy.DropBefore(30*(round+1)))
	}
	if limit := 2*9 + slackSegments + maxSpares; files() > limit || created > limit {
		t.Errorf("%d files are left of %d created, want at most %d", files(), created, limit)
	}
	if got := len(readAll(t, idle)) + len(readAll(t, slow)); got != 130 {
		t.Errorf("the quiet groups have %d entries", got)
	}
	must(t, errors.Join(idle.DropFrom(0), slow.DropFrom(0), s.Shrink()))
	if files() > 2 {
		t.Errorf("%d files hold one entry", files())
	}
}

// Whatever a file holds, scan finds only records that encode to the same bytes.
func FuzzScan(f *testing.F) {
	const salt = 0x0102030405060708
	data := encodeLabel(segmentMagic, [3]uint64{1, salt, 0})
	for _, r := range []record{{kindEntry, 1, *newEntry(1, 1, 9)}, {kind: kindDropFrom}, {kindDropBefore, 2, raft.Log{Index: 7}}} {
		data = r.appendTo(data, salt, len(data))
		f.Add(bytes.Clone(data), len(data))
		f.Add(bytes.Clone(data[:len(data)-1]), 0)
		f.Add(flip(labelBytes+sizeAt)(bytes.Clone(data)), 0)
		f.Add(r.appendTo(bytes.Clone(data), salt+1, 0), 0)
	}
	f.Fuzz(func(t *testing.T, data []byte, knownSynced int) {
		if numbers, err := decodeLabel(segmentMagic, data); err == nil && !bytes.HasPrefix(data, encodeLabel(segmentMagic, numbers)) {
			t.Errorf("the label does not encode %v", numbers)
		}
		next := labelBytes
		end, err := scan(data, salt, knownSynced, func(r record, offset int) {
			synced := int(binary.BigEndian.Uint32(data[offset+syncedAt:]))
			if offset != next || !bytes.HasPrefix(data[offset:], r.appendTo(nil, salt, synced)) {
				t.Errorf("the record at byte %d is not what is there", offset)
			}
			next += r.size()
		})
		if end != next || err == nil && end < knownSynced {
			t.Errorf("scan ended at %d, the records at %d, and %d were synced: %v", end, next, knownSynced, err)
		}
	})
}
