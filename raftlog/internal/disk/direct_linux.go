package disk

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// bypassCache changes nothing on a file system that has no direct writes, or needs larger pages for them.
func bypassCache(file vfs.File) {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return
	}
	if _, err := file.ReadAt(NewPages(PageBytes), 0); err != nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, 0) // Clearing the flag cannot fail.
	}
}
