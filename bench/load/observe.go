package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

// Disk is what an acknowledged event costs on disk, as the mean of the nodes.
type Disk struct {
	WrittenBytes float64 `json:"written_bytes_per_event,omitempty"`
	// DeviceBytes is what the disk was sent meanwhile, by the whole machine.
	DeviceBytes float64 `json:"device_bytes_per_event,omitempty"`
	StoredBytes float64 `json:"stored_bytes_per_event,omitempty"`
	// LogBytes is the size of a node's log at the end, which StoredBytes leaves out.
	LogBytes int64 `json:"log_bytes,omitempty"`
}

// watchDisk notes what the nodes have written and stored so far. The call that it returns stops
// the nodes, and divides what they have added since by the number of events.
func watchDisk(cluster *gateway.Cluster) (finish func(ctx context.Context, events int64) (Disk, error), err error) {
	var written, stored int64
	deviceBefore := cluster.Nodes[0].DeviceWritten()
	for _, node := range cluster.Nodes {
		bytes, writtenErr := node.Process().Written()
		use, useErr := node.DiskUse()
		if err := errors.Join(writtenErr, useErr); err != nil {
			return nil, err
		}
		written, stored = written-bytes, stored-use.StoredBytes
	}
	return func(ctx context.Context, events int64) (disk Disk, err error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		var group errgroup.Group
		totals := make([]int64, len(cluster.Nodes))
		for i, node := range cluster.Nodes {
			group.Go(func() (err error) {
				totals[i], err = node.Process().FinishWrites(ctx)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return disk, err
		}
		for i, node := range cluster.Nodes {
			use, err := node.DiskUse()
			if err != nil {
				return disk, err
			}
			written, stored, disk.LogBytes = written+totals[i], stored+use.StoredBytes, max(disk.LogBytes, use.LogBytes)
		}
		copies := float64(max(1, events) * int64(len(cluster.Nodes)))
		disk.WrittenBytes, disk.StoredBytes = float64(written)/copies, float64(stored)/copies
		disk.DeviceBytes = float64(cluster.Nodes[0].DeviceWritten()-deviceBefore) / copies
		return disk, nil
	}, nil
}

// saveProfiles has each node record where its time and its allocations go, for the length of the window.
func (c comparison) saveProfiles(ctx context.Context, cluster *gateway.Cluster) error {
	if err := os.MkdirAll(c.ProfileDir, 0o755); err != nil {
		return fmt.Errorf("--profile: %w", err)
	}
	var group errgroup.Group
	header := http.Header{"Authorization": {"Bearer " + cluster.AdminKey}, "Connection": {"close"}}
	for _, node := range cluster.Nodes {
		for kind, route := range map[string]string{"cpu": "profile", "allocs": "allocs"} {
			group.Go(func() error {
				url := fmt.Sprintf("%s/debug/pprof/%s?seconds=%.0f", node.ControlURL(), route, math.Max(1, math.Floor(c.Duration.Seconds())))
				response, err := gateway.Fetch(ctx, http.DefaultClient, http.MethodGet, url, header, nil)
				if err != nil {
					return err
				}
				if response.StatusCode != http.StatusOK {
					return fmt.Errorf("GET %s: %s %.200q", url, response.Status, response.Body)
				}
				return os.WriteFile(filepath.Join(c.ProfileDir, fmt.Sprintf("%s-%s-%s.pprof", c.dir, node.Name, kind)), response.Body, 0o644)
			})
		}
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("--profile: %w", err)
	}
	return nil
}

// allocations is how many objects the nodes have allocated since they started.
func allocations(ctx context.Context, cluster *gateway.Cluster) (count float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, node := range cluster.Nodes {
		values, err := node.Metric(ctx, "go_memstats_mallocs_total")
		if err != nil {
			return 0, err
		}
		count += values[0]
	}
	return count, nil
}
