package disk

import (
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// PageBytes is what the offset, length and memory of a direct write are multiples of.
const PageBytes = 4 << 10

// NewPages returns zeros that start at a page of memory.
func NewPages(size int) []byte {
	space := make([]byte, size+PageBytes)
	start := int(-uintptr(unsafe.Pointer(&space[0])) % PageBytes)
	return space[start : start+size : start+size]
}

// OpenDirect opens a file of at least one page for writes of whole pages. Where the file system allows it, they
// bypass the kernel's cache, which spares a copy and leaves the cache to what will be read. They still need a sync.
func (d *Disk) OpenDirect(path string) (vfs.File, error) {
	file, err := d.FS.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err == nil && file.Fd() != vfs.InvalidFd {
		bypassCache(file)
	}
	return file, err
}
