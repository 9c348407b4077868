// Package session gives a benchmark its binary, scratch directory, seed and
// progress display, and cleans up after it. It is not for use outside Hookwheel.
package session

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

// Options are what every kind of run takes.
type Options struct {
	// Binary is the hookwheel to run. If empty, it is built when first needed.
	Binary string
	// Parent is the directory in which the run makes its own.
	Parent string
	// Seed fixes the bodies and the faults. At 0 one is drawn.
	Seed uint64
	// Progress is told what is happening; with a bar if Terminal is set.
	Progress io.Writer
	Terminal bool
}

// Session is what one run works with.
type Session struct {
	Dir  string
	Seed uint64

	options Options
}

// Run calls run with a new session. Its directory is removed afterwards, unless
// run left something in it and failed without being interrupted.
func Run(ctx context.Context, options Options, run func(*Session) error) error {
	dir, err := os.MkdirTemp(options.Parent, "hookwheel-bench-")
	if err != nil {
		return fmt.Errorf("make the run's directory (see --dir): %w", err)
	}
	s := &Session{Dir: dir, Seed: options.Seed, options: options}
	if s.Seed == 0 {
		s.Seed = 1 + uint64(rand.Uint32())
	}
	err = run(s)
	switch {
	case err == nil:
		return os.RemoveAll(dir)
	case ctx.Err() != nil:
		_ = os.RemoveAll(dir)
		return context.Cause(ctx)
	case os.Remove(dir) == nil:
		return err
	default:
		return fmt.Errorf("%w\nseed %d; data and logs are kept in %s", err, s.Seed, dir)
	}
}

// Gateway configures a cluster in a subdirectory with the given name.
func (s *Session) Gateway(ctx context.Context, name string, nodes int) (gateway.Config, error) {
	var err error
	if s.options.Binary == "" {
		s.Logf("building hookwheel")
		s.options.Binary, err = gateway.Build(ctx, s.Dir)
	} else if _, err = exec.LookPath(s.options.Binary); err != nil {
		err = fmt.Errorf("--binary: %w", err)
	}
	return gateway.Config{Binary: s.options.Binary, Dir: filepath.Join(s.Dir, name), Nodes: nodes}, err
}

// OldBinary checks the value of --old-binary and returns it. If that is empty, it
// builds gateway.OldCommit.
func (s *Session) OldBinary(ctx context.Context, given string) (binary string, err error) {
	if given == "" {
		s.Logf("building the hookwheel of commit %.7s", gateway.OldCommit)
		binary, err = gateway.BuildCommit(ctx, gateway.OldCommit, s.Dir)
	} else {
		binary, err = exec.LookPath(given)
	}
	if err != nil {
		return "", fmt.Errorf("--old-binary: %w", err)
	}
	return binary, nil
}

// Logf writes one line of progress. No step may be under way.
func (s *Session) Logf(format string, args ...any) {
	fmt.Fprintf(s.options.Progress, format+"\n", args...)
}

// Step announces work of a known length, and returns the call that ends it.
func (s *Session) Step(label string, length time.Duration) (done func()) {
	if !s.options.Terminal {
		s.Logf("%s (%s)", label, length)
		return func() {}
	}
	const barColumns, tick = 40, 500 * time.Millisecond
	display := mpb.New(mpb.WithOutput(s.options.Progress), mpb.WithWidth(barColumns), mpb.WithRefreshRate(tick))
	bar := display.AddBar(int64(length),
		mpb.PrependDecorators(decor.Name(label+" ")), mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for start := time.Now(); gateway.Sleep(ctx, tick) == nil; {
			bar.SetCurrent(int64(min(time.Since(start), length-1)))
		}
	}()
	return func() {
		stop()
		bar.Abort(true)
		display.Wait()
	}
}

// CheckRoom fails unless the run's disk has room for that many stored events of a size.
func (s *Session) CheckRoom(events int64, bodyBytes int) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.Dir, &disk); err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	// Records, the log and compactions need room beside the bodies.
	if need, free := 2*float64(bodyBytes)*float64(events), float64(disk.Bavail)*float64(disk.Bsize); free < need {
		return fmt.Errorf("%d events need %.1f GB under --dir, which has %.1f GB free", events, need/1e9, free/1e9)
	}
	return nil
}
