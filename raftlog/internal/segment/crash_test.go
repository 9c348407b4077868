package segment

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

const (
	testDir          = "/log"
	testSegmentBytes = 16 << 10
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryOpen(t testing.TB, fs vfs.FS) (*Store, error) {
	d := disk.New(t.Context(), disk.Config{FS: fs, Dir: "/", Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { panic(err) }})
	return Open(d, testDir, testSegmentBytes)
}

func open(t testing.TB, fs vfs.FS) *Store {
	t.Helper()
	s, err := tryOpen(t, fs)
	must(t, err)
	return s
}

func watched(fs vfs.FS, before func(errorfs.Op) error) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(before))
}

// cut returns what a power cut leaves, if so many percent of unsynced pages were written.
func cut(fs *vfs.MemFS, percent int, random *rand.Rand) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(random.Uint64(), 0))})
}

func newEntry(index, term uint64, size int) *raft.Log {
	return &raft.Log{
		Index: index, Term: term, Type: raft.LogType(term % 3), AppendedAt: time.UnixMilli(int64(term)),
		Data: bytes.Repeat([]byte{byte(index + term)}, size),
	}
}

func sameEntries(a, b []*raft.Log) bool {
	return slices.EqualFunc(a, b, func(a, b *raft.Log) bool {
		return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && a.AppendedAt.Equal(b.AppendedAt) && bytes.Equal(a.Data, b.Data)
	})
}

func readAll(t testing.TB, log Log) (entries []*raft.Log) {
	t.Helper()
	first, last, _ := log.Bounds()
	for index := max(first, 1); index <= last; index++ {
		entries = append(entries, new(raft.Log))
		must(t, log.Read(index, entries[len(entries)-1]))
	}
	return entries
}

// model is each group's entries.
type model [3][]*raft.Log

// change picks an operation on a group. It returns each state through which that
// takes the group, and a function that does it.
func change(random *rand.Rand, log Log, entries []*raft.Log, term uint64) (states [][]*raft.Log, do func() error) {
	at := random.IntN(len(entries) + 1)
	switch choice := random.IntN(20); {
	case choice == 0:
		return [][]*raft.Log{entries}, log.store.Shrink
	case choice == 1 && log.group == 0:
		return [][]*raft.Log{nil}, func() error { return log.DropFrom(0) }
	case choice < 4 && at < len(entries):
		return [][]*raft.Log{entries[:at]}, func() error { return log.DropFrom(entries[at].Index) }
	case choice < 9 && at < len(entries):
		return [][]*raft.Log{entries[at:]}, func() error { return log.DropBefore(entries[at].Index) }
	}
	next, grown := 1+random.Uint64N(50), slices.Clone(entries)
	if len(entries) > 0 {
		next = entries[len(entries)-1].Index + 1
	}
	for i := range 1 + random.Uint64N(3) {
		grown = append(grown, newEntry(next+i, term, random.IntN(1<<(8+random.IntN(8)))))
		states = append(states, grown)
	}
	return states, func() error { return log.Append(grown[len(entries):]) }
}

// The power is cut before any operation of the file system, also while the store
// opens, and the run sometimes goes on from what that left.
func TestEveryCrashLeavesWhatWasAcknowledged(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, dice := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			fs := vfs.NewCrashableMem()
			var crashes []*vfs.MemFS
			start := func() *Store {
				return open(t, watched(fs, func(op errorfs.Op) error {
					if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && dice.IntN(2) == 0 {
						crashes = append(crashes, cut(fs, 50*dice.IntN(3), dice))
					}
					return nil
				}))
			}
			var want model
			s := start()
			for step := range uint64(150) {
				group := []int{0, 0, 0, 0, 0, 1, 1, 1, 2}[random.IntN(9)]
				states, do := change(random, s.Group(uint32(group)), want[group], step+1)
				must(t, do())
				var survived model
				for _, crashed := range crashes {
					survived = expect(t, open(t, cut(crashed, 100, dice)), want, group, append(states, want[group]))
				}
				want[group] = states[len(states)-1]
				expect(t, s, want, -1, nil)
				expect(t, open(t, cut(fs, 0, dice)), want, -1, nil)
				last := len(crashes) - 1
				if random.IntN(15) == 0 && last >= 0 {
					fs, want, crashes = crashes[last], survived, nil
					s = start()
				} else {
					crashes = nil
				}
			}
		})
	}
}

// expect checks that s holds want, except that one group may be in any of states.
func expect(t *testing.T, s *Store, want model, changing int, states [][]*raft.Log) (got model) {
	t.Helper()
	for group := range want {
		got[group] = readAll(t, s.Group(uint32(group)))
		allowed := [][]*raft.Log{want[group]}
		if group == changing {
			allowed = states
		}
		if !slices.ContainsFunc(allowed, func(state []*raft.Log) bool { return sameEntries(state, got[group]) }) {
			t.Fatalf("group %d has %d entries, which are not the %d that it should have", group, len(got[group]), len(want[group]))
		}
	}
	return got
}

func TestGroupsChangeAndReadAtOnce(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s := open(t, fs)
	var want model
	var groups sync.WaitGroup
	for group := range want {
		groups.Go(func() {
			random, log := rand.New(rand.NewPCG(uint64(group), 3)), s.Group(uint32(group))
			for step := range uint64(400) {
				states, do := change(random, log, want[group], step+1)
				want[group] = states[len(states)-1]
				err := do()
				for _, entry := range want[group] {
					got := new(raft.Log)
					if err = errors.Join(err, log.Read(entry.Index, got)); err != nil || !sameEntries([]*raft.Log{got}, []*raft.Log{entry}) {
						t.Errorf("entry %d of group %d differs: %v", entry.Index, group, err)
						return
					}
				}
			}
		})
	}
	groups.Wait()
	expect(t, open(t, fs.CrashClone(vfs.CrashCloneCfg{})), want, -1, nil)
}
