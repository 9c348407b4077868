//go:build !linux || race

package socket

import (
	"errors"
	"slices"
	"syscall"
)

// Other systems allow no raw calls. Race builds also use these, since package syscall tells the
// detector that a read follows its write.
func receive(fd uintptr, p []byte) (int, error) { return call(syscall.Read, fd, p) }
func send(fd uintptr, p []byte) (int, error)    { return call(syscall.Write, fd, p) }

func sendBoth(fd uintptr, head, body []byte) (int, error) { return send(fd, slices.Concat(head, body)) }

func call(transfer func(int, []byte) (int, error), fd uintptr, p []byte) (int, error) {
	for {
		if n, err := transfer(int(fd), p); !errors.Is(err, syscall.EINTR) {
			return max(n, 0), err
		}
	}
}
