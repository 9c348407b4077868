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
)

func (f fault) wipeDisk(ctx context.Context) (string, error) {
	node := f.anyNode()
	return node.Name, f.crash(ctx, []*gateway.Node{node}, node.Wipe)
}

// fillDisk lets the node either wait for room or stop. It must work again, with
// its data, once there is room.
func (f fault) fillDisk(ctx context.Context) (string, error) {
	node := f.smallNode
	if err := f.smallDisk.Fill(); err != nil {
		return "", err
	}
	if err := errors.Join(f.hold(ctx, shortOutage, longOutage), f.smallDisk.Free()); err != nil {
		return "", err
	}
	// A node that has just met the full disk may still be on its way out.
	if err := f.hold(ctx, 200*time.Millisecond, 300*time.Millisecond); err != nil {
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
	if err := terminate(ctx, node); err != nil {
		return "", err
	}
	return f.damage(ctx, node, ".sst", ".blob")
}

// damage spoils one file of a stopped node and starts it. Whatever the node
// makes of that, it is then wiped and joins again.
func (f fault) damage(ctx context.Context, node *gateway.Node, extensions ...string) (string, error) {
	harm, err := spoil(f.random, node.DataDir, extensions)
	if err != nil {
		return "", err
	}
	outcome, err := f.observeDamaged(ctx, node)
	if err != nil {
		return "", fmt.Errorf("%s, %s: %w", node.Name, harm, err)
	}
	if err := node.Wipe(); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, %s; it %s", node.Name, harm, outcome), revive(ctx, node)
}

func (f fault) observeDamaged(ctx context.Context, node *gateway.Node) (string, error) {
	if err := node.Start(); err != nil {
		return "", err
	}
	alive, cancel := watch(ctx, []*gateway.Node{node})
	defer cancel()
	// Hashing reads all the node's data, so it meets any damage that matters.
	groups, err := hashReplicas(alive, f.anyNode(node).Client, len(f.cluster.Nodes))
	if !node.Running() {
		f.judgeStop(ctx, node, `(?i)damaged|corrupt`)
		return "stopped", nil
	}
	if err != nil {
		return "", err
	}
	for _, group := range groups {
		own, has := group.Hashes[node.Name]
		for peer, hash := range group.Hashes {
			if has && peer != node.Name {
				f.unharmed.Expect(hash == own, func() string { return fmt.Sprintf("%s, with %s damaged: %v", group.Name, node.Name, group.Hashes) })
			}
		}
	}
	return "was unharmed", nil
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
