package chaos

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

func (f fault) wipeDisk(ctx context.Context) (string, error) {
	node := f.anyNode()
	return node.Name, f.crash(ctx, []*gateway.Node{node}, node.Wipe)
}

// slowDisk delays each fsync of one node. The longest delay outlasts an election's timeout.
func (f fault) slowDisk(ctx context.Context) (string, error) {
	const ms = time.Millisecond
	node, delay := f.anyNode(), [...]time.Duration{20 * ms, 100 * ms, 400 * ms, 1500 * ms}[f.random.IntN(4)]
	if err := node.SetDiskDelay(delay); err != nil {
		return "", err
	}
	if err := errors.Join(f.waitBetween(ctx, shortOutage, longOutage), node.SetDiskDelay(0)); err != nil {
		return "", err
	}
	// An fsync that has just begun still takes the whole delay.
	return fmt.Sprintf("%s by %s", node.Name, delay), gateway.Sleep(ctx, delay)
}

// fillDisk lets the node either wait for room or stop. It must work again, with
// its data, once there is room.
func (f fault) fillDisk(ctx context.Context) (string, error) {
	node := f.smallNode
	if err := f.smallDisk.Fill(); err != nil {
		return "", err
	}
	if err := errors.Join(f.waitBetween(ctx, shortOutage, longOutage), f.smallDisk.Free()); err != nil {
		return "", err
	}
	// A node that has just met the full disk may still be on its way out.
	if err := f.waitBetween(ctx, 200*time.Millisecond, 300*time.Millisecond); err != nil {
		return "", err
	}
	if node.WaitReady(ctx) == nil || node.Running() {
		return node.Name + " waited for room", context.Cause(ctx)
	}
	f.judgeStop(ctx, node, `(?i)no space|disk is full`)
	return node.Name + " stopped", revive(ctx, node)
}

func (f fault) judgeStop(ctx context.Context, node *gateway.Node, cause string) {
	process := node.Process()
	f.clearStops.Expect(process.Wait(ctx) != nil && explains(process.Log(), cause),
		func() string { return fmt.Sprintf("%s stopped with:\n%s", node.Name, process.LogTail()) })
}

// explains reports whether a log names the cause, and has no Go stack dump.
func explains(log, cause string) bool {
	return regexp.MustCompile(cause).MatchString(log) && !regexp.MustCompile(`(?m)^(panic: |fatal error: |goroutine \d+ )`).MatchString(log)
}

func (f fault) damageLog(ctx context.Context) (string, error) {
	node := f.anyNode()
	if err := kill(node); err != nil {
		return "", err
	}
	// The segments of the partitions' log, its tail file, and the catalog's write-ahead log.
	return f.damage(ctx, node, ".log", ".tail")
}

// damageTable stops the node cleanly, which flushes, so that it has tables also
// early in a run.
func (f fault) damageTable(ctx context.Context) (string, error) {
	node := f.anyNode()
	if err := node.Stop(ctx); err != nil {
		return "", err
	}
	return f.damage(ctx, node, ".sst", ".blob")
}

// damage spoils one file of a stopped node and starts it. The node must repair
// itself, unless nothing that it needs was hit.
func (f fault) damage(ctx context.Context, node *gateway.Node, extensions ...string) (string, error) {
	harm, err := spoil(f.random, node.DataDir, extensions)
	if err != nil {
		return "", err
	}
	detail := node.Name + ", " + harm
	if err := node.Start(); err != nil {
		return "", err
	}
	ctx, cancel := gateway.Watch(ctx, f.cluster.Nodes)
	defer cancel()
	// Hashing reads all the node's data, so it meets any damage that matters.
	groups, err := trial.HashReplicas(ctx, f.anyNode(node).Client, len(f.cluster.Nodes))
	if err != nil {
		return "", fmt.Errorf("%s: %w", detail, err)
	}
	for _, group := range groups {
		f.unharmed.Expect(group.Equal(), func() string { return fmt.Sprintf("%s; %s: %v", detail, group.Name, group.Hashes) })
	}
	if strings.Contains(node.Process().Log(), "repairing") {
		return detail + "; it repaired itself", node.WaitReady(ctx)
	}
	return detail + "; it needed no repair", node.WaitReady(ctx)
}

// spoil flips some bytes of one file under dir, or cuts the file short.
func spoil(random *rand.Rand, dir string, extensions []string) (string, error) {
	const flippedBytes = 16
	paths, err := filesOf(dir, extensions, flippedBytes)
	if err != nil {
		return "", err
	}
	path := paths[int(random.Float64()*float64(len(paths)))]
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	name, offset := strings.TrimPrefix(path, dir+"/"), int(random.Float64()*float64(len(content)-flippedBytes))
	if random.IntN(3) == 0 {
		return fmt.Sprintf("%s cut at byte %d of %d", name, offset, len(content)), os.Truncate(path, int64(offset))
	}
	for i := range flippedBytes {
		content[offset+i] ^= byte(1 + random.IntN(255))
	}
	return fmt.Sprintf("%s flipped at byte %d of %d", name, offset, len(content)), os.WriteFile(path, content, 0o600)
}

func filesOf(dir string, extensions []string, leastBytes int64) (paths []string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains(extensions, filepath.Ext(path)) {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Size() >= leastBytes {
			paths = append(paths, path)
		}
		return err
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s has no %s file to damage", dir, strings.Join(extensions, " or "))
	}
	return paths, err
}
