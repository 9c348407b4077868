package partitions

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

// measureIdle leaves the cluster alone, and takes the mean of its nodes' costs.
func (r *run) measureIdle(ctx context.Context) error {
	defer r.session.Step("idle", r.config.Settle+r.config.Idle)()
	if err := gateway.Sleep(ctx, r.config.Settle); err != nil {
		return err
	}
	before, err := r.readTotals()
	if err != nil {
		return err
	}
	if err := gateway.Sleep(ctx, r.config.Idle); err != nil {
		return err
	}
	after, err := r.readTotals()
	if err != nil {
		return err
	}
	nodeSeconds := float64(r.Nodes) * after.at.Sub(before.at).Seconds()
	r.Idle.Cores = (after.cpu - before.cpu).Seconds() / nodeSeconds
	r.Idle.WrittenBytesPerSecond = float64(after.written-before.written) / nodeSeconds
	r.Idle.DiskBytesPerSecond = float64(after.writtenToDisk-before.writtenToDisk) / nodeSeconds
	r.Idle.RSSBytes = float64(after.rss) / float64(r.Nodes)
	for _, node := range r.cluster.Nodes {
		if err := r.addHoldings(ctx, node); err != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
	}
	return nil
}

// totals is what the nodes' processes have used together.
type totals struct {
	at                          time.Time
	cpu                         time.Duration
	rss, written, writtenToDisk uint64
}

func (r *run) readTotals() (totals, error) {
	sum := totals{at: time.Now()}
	for _, node := range r.cluster.Nodes {
		proc, err := procfs.NewProc(node.Process().PID())
		if err != nil {
			return sum, err
		}
		usage, usageErr := node.Process().Usage()
		transfers, transfersErr := proc.IO()
		if err := errors.Join(usageErr, transfersErr); err != nil {
			return sum, err
		}
		sum.cpu += usage.CPU
		sum.rss += usage.RSSBytes
		sum.written += transfers.WChar
		sum.writtenToDisk += transfers.WriteBytes
	}
	return sum, nil
}

// addHoldings adds a node's share to the means of goroutines, descriptors and stored bytes.
func (r *run) addHoldings(ctx context.Context, node *gateway.Node) error {
	share := 1 / float64(r.Nodes)
	proc, err := procfs.NewProc(node.Process().PID())
	if err != nil {
		return err
	}
	targets, err := proc.FileDescriptorTargets()
	if err != nil {
		return err
	}
	for _, target := range targets {
		if r.Idle.Descriptors += share; strings.HasPrefix(target, "socket:") {
			r.Idle.Sockets += share
		}
	}
	metrics, err := gateway.Get(ctx, node.ControlURL()+"/metrics")
	if err != nil {
		return err
	}
	var goroutines float64
	_, text, _ := strings.Cut(string(metrics.Body), "\ngo_goroutines ")
	if _, err := fmt.Sscan(text, &goroutines); err != nil {
		return fmt.Errorf("the metric go_goroutines: %w", err)
	}
	r.Idle.Goroutines += share * goroutines
	return filepath.WalkDir(node.DataDir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil { // The node may just have deleted the file.
			r.Idle.StoredBytes += share * float64(info.Size())
		}
		return nil
	})
}
