//go:build !race

package socket

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls also skip the kernel's checks for files, which read and write pass through.
func receive(fd uintptr, p []byte) (int, error) {
	return call(unix.SYS_RECVFROM, fd, unsafe.Pointer(&p[0]), uintptr(len(p)), 0)
}

func send(fd uintptr, p []byte) (int, error) {
	return call(unix.SYS_SENDTO, fd, unsafe.Pointer(&p[0]), uintptr(len(p)), unix.MSG_NOSIGNAL)
}

func sendBoth(fd uintptr, head, body []byte) (int, error) {
	parts := [...]unix.Iovec{{Base: unsafe.SliceData(head)}, {Base: unsafe.SliceData(body)}}
	parts[0].SetLen(len(head))
	parts[1].SetLen(len(body))
	message := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	return call(unix.SYS_SENDMSG, fd, unsafe.Pointer(&message), unix.MSG_NOSIGNAL, 0)
}

func call(number, fd uintptr, data unsafe.Pointer, third, fourth uintptr) (int, error) {
	for {
		switch n, _, errno := syscall.RawSyscall6(number, fd, uintptr(data), third, fourth, 0, 0); errno {
		case 0:
			return int(n), nil
		case syscall.EINTR:
		default:
			return 0, errno
		}
	}
}
