package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// logExtension ends the names of the partitions' log files.
const logExtension = ".log"

// Written is the number of bytes that the running process has caused to be written to disk. It
// leaves out what was deleted before the kernel wrote it.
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
		// The kernel reports an ended process's writes in blocks of this size.
		blockBytes = 512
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
	return p.command.ProcessState.SysUsage().(*syscall.Rusage).Oublock*blockBytes - cancelled, nil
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
