package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// logExtension ends the names of the partitions' log files.
const logExtension = ".log"

// sectorBytes is the unit in which the kernel counts the writes of a device, and of an ended process.
const sectorBytes = 512

// Written is the number of bytes of files that the running process has made dirty, less what was
// deleted before the kernel wrote it. The kernel counts whole folios of the page cache, so for
// small synced writes this is more than reaches the disk.
func (p *Process) Written() (int64, error) {
	written, cancelled, err := p.writes()
	return written - cancelled, err
}

func (p *Process) writes() (written, cancelled int64, err error) {
	var counts procfs.ProcIO
	proc, err := procfs.NewProc(p.PID())
	if err == nil {
		counts, err = proc.IO()
	}
	if err != nil {
		return 0, 0, fmt.Errorf("read the writes of process %d: %w", p.PID(), err)
	}
	return int64(counts.WriteBytes), counts.CancelledWriteBytes, nil
}

// FinishWrites waits until the process has all but stopped writing, and terminates it, so that it
// flushes what it has in memory. It returns the last value of Written.
func (p *Process) FinishWrites(ctx context.Context) (int64, error) {
	const (
		quietInterval = 250 * time.Millisecond
		quietBytes    = 64 << 10
	)
	written, cancelled, err := p.writes()
	for before := written - quietBytes; err == nil && written-before >= quietBytes; {
		if err := Sleep(ctx, quietInterval); err != nil {
			return 0, fmt.Errorf("process %d keeps writing: %w", p.PID(), err)
		}
		before = written
		written, cancelled, err = p.writes()
	}
	if err != nil {
		return 0, err
	}
	if err := p.Terminate(ctx); err != nil {
		return 0, err
	}
	return p.command.ProcessState.SysUsage().(*syscall.Rusage).Oublock*sectorBytes - cancelled, nil
}

// DiskUse is the size of a data directory's files.
type DiskUse struct {
	// LogBytes is the partitions' log, whose size does not follow the number of stored events.
	LogBytes int64
	// StoredBytes is all the other files.
	StoredBytes int64
}

// DiskUse adds up the node's files.
func (n *Node) DiskUse() (use DiskUse, err error) {
	err = filepath.Walk(n.DataDir, func(path string, info fs.FileInfo, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil // It was deleted during the walk.
		case err != nil || info.IsDir():
		case filepath.Ext(path) == logExtension:
			use.LogBytes += info.Size()
		default:
			use.StoredBytes += info.Size()
		}
		return err
	})
	return use, err
}

// DeviceWritten is the number of bytes that all processes have written to the block device of the
// node's data directory, or 0 if the kernel does not say.
func (n *Node) DeviceWritten() int64 {
	const sectorsField = 6
	var dir unix.Stat_t
	if unix.Stat(n.DataDir, &dir) != nil {
		return 0
	}
	device := uint64(dir.Dev) //nolint:unconvert // Its type differs between systems.
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(device), unix.Minor(device)))
	fields := strings.Fields(string(text))
	if err != nil || len(fields) <= sectorsField {
		return 0
	}
	sectors, _ := strconv.ParseInt(fields[sectorsField], 10, 64) // It gives 0 for what is not a number.
	return sectors * sectorBytes
}
