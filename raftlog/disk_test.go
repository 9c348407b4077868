package raftlog_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

func filesIn(t *testing.T, fs vfs.FS, dir, suffix string) (paths []string) {
	t.Helper()
	names, err := fs.List(dir)
	must(t, err)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.HasSuffix(name, suffix) {
			paths = append(paths, fs.PathJoin(dir, name))
		}
	}
	return paths
}

// damage rewrites, in place, the files in dir that hold text.
func damage(t *testing.T, fs vfs.FS, dir, suffix string, text []byte, change func(data []byte, at int) []byte) {
	t.Helper()
	found := false
	for _, path := range filesIn(t, fs, dir, suffix) {
		file, err := fs.Open(path)
		must(t, err)
		data, err := io.ReadAll(file)
		must(t, errors.Join(err, file.Close()))
		if at := bytes.Index(data, text); at >= 0 {
			found = true
			file, err = fs.Create(path, vfs.WriteCategoryUnspecified)
			must(t, err)
			_, err = file.Write(change(data, at))
			must(t, errors.Join(err, file.Close()))
		}
	}
	if !found {
		t.Fatalf("no %s file in %s holds the text", suffix, dir)
	}
}

func flipBit(data []byte, at int) []byte { data[at] ^= 1; return data }
func cutOff(data []byte, at int) []byte  { return data[:at] }

// fault makes some operations of some nodes' disks fail while it is on.
type fault struct {
	node    atomic.Int32 // plus one; 0 for off
	refused atomic.Int64
}

func (f *fault) option(err error, suffix string, kinds ...errorfs.OpKind) raftlogtest.Option {
	return func(node int, config *raftlog.Config) {
		config.FS = errorfs.Wrap(config.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if int(f.node.Load()) != node+1 || !slices.Contains(kinds, op.Kind) || !strings.HasSuffix(op.Path, suffix) {
				return nil
			}
			f.refused.Add(1)
			return err
		}))
	}
}

func (f *fault) fullDisk() raftlogtest.Option {
	return f.option(syscall.ENOSPC, "", errorfs.OpCreate, errorfs.OpFileWrite, errorfs.OpFileWriteAt)
}

func (f *fault) start(node int) { f.node.Store(int32(node) + 1) }
func (f *fault) stop()          { f.node.Store(0) }

func TestDiskLowFollowsFreeSpace(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil, func(_ int, config *raftlog.Config) { config.MinFreeBytes = 1000 })
	for _, free := range []uint64{999, 1000, 0, 5000} {
		c.FS(0).TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: free, TotalBytes: 1 << 30})
		raftlogtest.Eventually(t, "DiskLow has noticed", func() bool { return c.Host(0).DiskLow() == (free < 1000) })
	}
	if len(filesIn(t, c.FS(0), c.Dir(0), "BALLAST")) != 1 {
		t.Error("with space to spare there is no ballast")
	}
}

func TestFullDiskIsWaitedOut(t *testing.T) {
	forBothLogs(t, func(t *testing.T, id raftlog.GroupID) {
		var full fault
		c := startCluster(t, 1, only(id), full.fullDisk(), truncatingEvery(64<<10))
		t.Cleanup(full.stop)
		c.FS(0).TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: 1 << 40, TotalBytes: 1 << 40})
		hasBallast := func() bool { return len(filesIn(t, c.FS(0), c.Dir(0), "BALLAST")) == 1 }
		raftlogtest.Eventually(t, "the ballast is laid", func() bool { return !c.Host(0).DiskLow() && hasBallast() })
		load := c.startLoad(id, "k", 1500, 0)
		load.awaitMore(50)

		full.start(0)
		raftlogtest.Eventually(t, "the host has made room", func() bool { return c.Host(0).DiskLow() && !hasBallast() })
		raftlogtest.Eventually(t, "the write is repeated", func() bool { return full.refused.Load() > 5 })
		full.stop()
		raftlogtest.Eventually(t, "the host has recovered", func() bool { return !c.Host(0).DiskLow() && hasBallast() })
		load.awaitMore(50)
		acked := load.stop()
		must(t, errors.Join(load.failures...))
		c.Crash(0)
		c.Restart(0)
		c.expect(0, id, acked, 1500)
	})
}

func TestAFollowerShowsThatItWaitsForItsDisk(t *testing.T) {
	t.Parallel()
	var full fault
	c := startCluster(t, 3, only(large), full.fullDisk())
	t.Cleanup(full.stop)
	c.put(0, large, "before", 10)
	leader := c.Leader(large)
	follower := (leader + 1) % 3
	c.awaitApplied(follower, large)
	full.start(follower)
	c.put(leader, large, "k", 10)
	raftlogtest.Eventually(t, "its write is under way", func() bool { return c.group(follower, large).Status().WritingFor > 0 })
	full.stop()
	raftlogtest.Eventually(t, "its write has ended", func() bool { return c.group(follower, large).Status().WritingFor == 0 })
}

func TestLeaderWithAFullDiskIsReplaced(t *testing.T) {
	t.Parallel()
	var full fault
	c := startCluster(t, 3, only(large), full.fullDisk())
	t.Cleanup(full.stop)
	leader := c.Leader(large)
	full.start(leader)
	keys := c.fill((leader+1)%3, large, "k", 3, 100)
	full.stop()
	c.expect(leader, large, keys, 100)
}

func TestFailedSyncOfTheLogIsFatal(t *testing.T) {
	t.Parallel()
	var broken fault
	option, fatal := catchFatal()
	c := startCluster(t, 1, only(large), option, broken.option(syscall.EIO, ".log", errorfs.OpFileSync, errorfs.OpFileSyncData))
	keys := c.fill(0, large, "k", 3, 100)
	broken.start(0)
	if _, err := c.Host(0).Propose(c.ctx, large, put("unsynced", 100)); !errors.Is(err, raftlog.ErrUnknownOutcome) {
		t.Errorf("Propose: %v", err)
	}
	if err := receive(c.ctx, t, fatal); !strings.Contains(err.Error(), filepath.Join(c.Dir(0), "log")) || !strings.Contains(err.Error(), "input/output error") {
		t.Errorf("OnFatal got %v", err)
	}
	broken.stop()
	fs := c.FS(0).CrashClone(vfs.CrashCloneCfg{})
	c.Stop(0) // Its stores stay stuck, and hold bbolt's lock: go on with a copy.
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(c.Dir(0))))
	_, err := vfs.Clone(fs, vfs.Default, c.Dir(0), dir)
	must(t, err)
	host, err := raftlog.Open(raftlog.Config{Dir: dir, NodeID: raftlogtest.ID(0)})
	must(t, err)
	defer host.Close()
	_, err = host.Start(raftlog.GroupConfig{ID: large, Machine: new(keyValues), Format: 1})
	must(t, err)
	for _, key := range keys {
		_, err := host.Query(c.ctx, large, []byte(key))
		must(t, err)
	}
}

func TestFailedSyncOfATableIsRepeated(t *testing.T) {
	t.Parallel()
	var broken fault
	c := startCluster(t, 1, only(large), broken.option(syscall.EIO, ".sst", errorfs.OpFileSync, errorfs.OpFileSyncData))
	t.Cleanup(broken.stop)
	keys := c.fill(0, large, "k", 3, 100)
	broken.start(0)
	flushed := make(chan error, 1)
	go func() { flushed <- c.group(0, large).Snapshot(c.ctx) }()
	raftlogtest.Eventually(t, "the flush has failed again and again", func() bool { return broken.refused.Load() > 2 })
	if len(flushed) > 0 {
		t.Fatalf("Snapshot returned %v with nothing flushed", <-flushed)
	}
	broken.stop()
	must(t, receive(c.ctx, t, flushed))
	c.Crash(0)
	c.Restart(0)
	c.expect(0, large, keys, 100)
}

func TestDamageIsFoundAtStart(t *testing.T) {
	t.Parallel()
	inLog := func(key string, change func([]byte, int) []byte) func(*testing.T, *cluster) string {
		return func(t *testing.T, c *cluster) string {
			dir := filepath.Join(c.Dir(0), "log")
			damage(t, c.FS(0), dir, ".log", valueOf(key, 16), change)
			return dir
		}
	}
	cases := map[string]func(*testing.T, *cluster) (named string){
		"bit flipped within the log":    inLog("logged0001", flipBit),
		"bit flipped in the last entry": inLog("logged0003", flipBit),
		"log cut off":                   inLog("logged0002", cutOff),
		"log deleted": func(t *testing.T, c *cluster) string {
			must(t, c.FS(0).RemoveAll(filepath.Join(c.Dir(0), "log")))
			return "log"
		},
		"state deleted": func(t *testing.T, c *cluster) string {
			must(t, c.FS(0).RemoveAll(filepath.Join(c.Dir(0), "group-1", "state")))
			return "state"
		},
		"table deleted": func(t *testing.T, c *cluster) string {
			path := filesIn(t, c.FS(0), filepath.Join(c.Dir(0), "group-1", "state"), ".sst")[0]
			must(t, c.FS(0).Remove(path))
			return filepath.Dir(path)
		},
		"term deleted": func(t *testing.T, c *cluster) string {
			must(t, os.Remove(filepath.Join(c.Dir(0), "group-1.db")))
			return "group-1.db"
		},
		"bbolt cut off": func(t *testing.T, c *cluster) string {
			must(t, os.Truncate(filepath.Join(c.Dir(0), "group-1.db"), int64(2*os.Getpagesize())))
			return "group-1.db"
		},
		"bit flipped in the small log": func(t *testing.T, c *cluster) string {
			text := valueOf("catalog", 16)
			damage(t, vfs.Default, c.Dir(0), "group-0.db", text, func(data []byte, _ int) []byte {
				return bytes.ReplaceAll(data, text, flipBit(bytes.Clone(text), 0))
			})
			return "group-0.db"
		},
	}
	for name, harm := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			option, _ := catchFatal()
			c := startCluster(t, 1, []raftlog.GroupID{small, large}, option)
			c.put(0, small, "catalog", 100)
			c.fill(0, large, "flushed", 2, 100)
			must(t, c.group(0, large).Snapshot(c.ctx))
			c.fill(0, large, "logged", 4, 100)
			c.Kill(0)
			named := harm(t, c)
			err := c.TryRestart(0)
			if !errors.Is(err, raftlog.ErrDamaged) || !strings.Contains(err.Error(), named) {
				t.Errorf("starting: %v", err)
			}
		})
	}
}

func TestADamagedSourceStopsAndItsFilesAreNotInstalled(t *testing.T) {
	t.Parallel()
	option, fatal := catchFatal()
	c := startCluster(t, 1, only(large), option)
	c.fill(0, large, "k", 20, 4000)
	must(t, c.group(0, large).Snapshot(c.ctx))
	c.Stop(0)
	damage(t, c.FS(0), filepath.Join(c.Dir(0), "group-1", "state"), ".blob", valueOf("k0010", 16), flipBit)
	c.Restart(0)
	joiner := c.Add()
	_ = c.group(c.Leader(large), large).AddNonvoter(c.ctx, raftlogtest.ID(joiner)) // The host may stop first.
	if err := receive(c.ctx, t, fatal); !errors.Is(err, raftlog.ErrDamaged) || !strings.Contains(err.Error(), ".blob") {
		t.Errorf("OnFatal got %v", err)
	}
	if status := c.group(joiner, large).Status(); status.Applied != 0 || c.Host(joiner).Err() != nil {
		t.Errorf("the joiner took the state: %+v", status)
	}
}

func TestACopyThatLeavesTheDiskLowIsDropped(t *testing.T) {
	t.Parallel()
	var filled atomic.Bool
	var c *cluster
	c = startCluster(t, 1, only(large), func(node int, config *raftlog.Config) {
		config.FS = errorfs.Wrap(config.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpCreate && strings.Contains(op.Path, "/copy/") && !filled.Load() {
				c.FS(node).TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: 1, TotalBytes: 1 << 30})
				for !c.Host(node).DiskLow() {
					time.Sleep(time.Millisecond)
				}
				filled.Store(true)
			}
			return nil
		}))
	})
	keys := c.fill(0, large, "k", 5, 1000)
	must(t, c.group(0, large).Snapshot(c.ctx))
	joiner := c.Add()
	must(t, c.group(0, large).AddNonvoter(c.ctx, raftlogtest.ID(joiner)))
	raftlogtest.Eventually(t, "the copy is gone", func() bool {
		return filled.Load() && len(filesIn(t, c.FS(joiner), filepath.Join(c.Dir(joiner), fmt.Sprint("group-", large)), "copy")) == 0
	})
	c.Stop(joiner)
	if loads := c.machine(joiner, large).loads.Load(); loads != 1 {
		t.Fatal("the copy was installed on a low disk")
	}
	c.FS(joiner).TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: 1 << 30, TotalBytes: 1 << 30})
	c.Restart(joiner)
	c.expect(joiner, large, keys, 1000)
}
