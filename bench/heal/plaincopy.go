package heal

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

// Copy is an amount of data and the time that it took to move.
type Copy struct {
	Bytes   uint64  `json:"bytes"`
	Seconds float64 `json:"seconds"`
}

func (c Copy) bytesPerSecond() float64 { return float64(c.Bytes) / c.Seconds }

// plainCopy sends files over one loopback connection into scratchDir, and syncs each. It
// deletes each copy straight away, off the clock, so that it needs little room.
func plainCopy(ctx context.Context, paths []string, scratchDir string) (total Copy, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return total, err
	}
	defer listener.Close()
	out, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return total, err
	}
	defer out.Close()
	in, err := listener.Accept()
	if err != nil {
		return total, err
	}
	defer in.Close()
	for _, path := range paths {
		one, err := copyFile(path, scratchDir, out, in)
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return total, err
		}
		total.Bytes, total.Seconds = total.Bytes+one.Bytes, total.Seconds+one.Seconds
	}
	if total.Bytes == 0 {
		return total, errors.New("there were no files to copy")
	}
	return total, nil
}

func copyFile(path, scratchDir string, out, in net.Conn) (Copy, error) {
	start := time.Now()
	source, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Copy{}, nil // A compaction has replaced it.
	} else if err != nil {
		return Copy{}, err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return Copy{}, err
	}
	target, err := os.CreateTemp(scratchDir, "plain-copy-")
	if err != nil {
		return Copy{}, err
	}
	defer os.Remove(target.Name())
	defer target.Close()
	var ends errgroup.Group
	move := func(to io.Writer, from io.Reader) {
		ends.Go(func() error {
			_, err := io.CopyN(to, from, info.Size())
			if err != nil {
				// Closing the connection stops the other end, which would wait for ever.
				err = errors.Join(err, out.Close(), in.Close())
			}
			return err
		})
	}
	move(out, source)
	move(target, in)
	err = errors.Join(ends.Wait(), target.Sync())
	return Copy{Bytes: uint64(info.Size()), Seconds: time.Since(start).Seconds()}, err
}
