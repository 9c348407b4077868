package heal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	ballastBytes   = 1 << 20
	ballastSenders = 16
	// A sender of ballast gives up after being refused for this long, as it is by a full disk.
	ballastTimeout = 2 * time.Minute
)

// storeFiles lists the tables and blob files of a node's replicas, which leaves out its log.
func storeFiles(dir string) (paths []string, bytes uint64, err error) {
	err = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // It was deleted during the walk.
		}
		if extension := filepath.Ext(path); err == nil && (extension == ".sst" || extension == ".blob") {
			paths, bytes = append(paths, path), bytes+uint64(info.Size())
		}
		return err
	})
	return paths, bytes, err
}

func (g *rig) smallestStore() (uint64, error) {
	smallest := uint64(math.MaxUint64)
	for _, node := range g.cluster.Nodes {
		_, bytes, err := storeFiles(node.DataDir)
		if err != nil {
			return 0, err
		}
		smallest = min(smallest, bytes)
	}
	return smallest, nil
}

// grow stores ballast until every node has that many bytes on disk, and returns the smallest node's.
func (g *rig) grow(ctx context.Context, size uint64) (uint64, error) {
	g.session.Logf("growing the store to %s", humanize.IBytes(size))
	start := time.Now()
	for partition := len(g.ballastPaths); partition < partitions; partition++ {
		channel := &hookwheelv1.Channel{Name: new(fmt.Sprint("ballast-", partition)), Partition: new(uint32(partition))}
		path, err := g.cluster.Nodes[0].Client.CreateChannel(ctx, channel)
		if err != nil {
			return 0, err
		}
		g.ballastPaths = append(g.ballastPaths, path)
	}
	for round := uint64(0); ; round++ {
		stored, err := g.smallestStore()
		if err != nil {
			return 0, err
		}
		if stored >= size {
			g.session.Logf("each node has at least %s, after %.0f s", humanize.IBytes(stored), time.Since(start).Seconds())
			return stored, nil
		}
		// The newest events are still in memory, so the last few rounds only push those to disk.
		bodies := max(partitions, (size-stored)/ballastBytes)
		if err := g.storeBallast(ctx, int64(bodies), size+round); err != nil {
			return 0, err
		}
		if err := errors.Join(g.awaitWhole(ctx), gateway.Sleep(ctx, 2*pollInterval)); err != nil {
			return 0, err
		}
	}
}

// storeBallast stores that many random bodies, in each partition in turn.
func (g *rig) storeBallast(ctx context.Context, bodies int64, stream uint64) error {
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for sender := range ballastSenders {
		group.Go(func() error {
			var seed [32]byte
			copy(seed[:], fmt.Sprintf("%x %x %x", sender, stream, g.session.Seed))
			random, body := rand.NewChaCha8(seed), make([]byte, ballastBytes)
			for number := taken.Add(1); number <= bodies; number = taken.Add(1) {
				_, _ = random.Read(body) // It never fails.
				if err := g.postBallast(ctx, g.ballastPaths[number%partitions], body); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (g *rig) postBallast(ctx context.Context, path string, body []byte) error {
	return gateway.Within(ctx, ballastTimeout, pollInterval, func(ctx context.Context) error {
		picked := g.balancer.Pick(ctx, 1)
		if len(picked) == 0 {
			return errors.New("no node is ready")
		}
		var request fasthttp.Request
		var response fasthttp.Response
		request.Header.SetMethod(fasthttp.MethodPost)
		request.Header.SetContentType("application/octet-stream")
		request.SetRequestURI(picked[0].Node.DataURL() + path)
		request.SetBodyRaw(body)
		err := picked[0].Client.Do(&request, &response)
		if err == nil && response.StatusCode() != fasthttp.StatusOK {
			err = fmt.Errorf("status %d %.200q", response.StatusCode(), response.Body())
		}
		return err
	})
}
