package segment

import (
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
)

// retainedBufferBytes bounds the buffer that is kept after a huge write.
const retainedBufferBytes = 4 << 20

// appender adds to the newest segment in whole pages. Each write repeats the page in which the last one ended.
type appender struct {
	file vfs.File // It is nil until the first write.
	// pages starts with what the segment's last page holds so far.
	pages []byte
}

// begin returns the used part of the last page, with room for size bytes in all.
func (a *appender) begin(used, size int) []byte {
	if size > len(a.pages) {
		a.resize(used, max(size, min(2*len(a.pages), retainedBufferBytes)))
	}
	return a.pages[:used]
}

// finish keeps the last page of data, which is what begin returned with the records added.
func (a *appender) finish(data []byte) {
	used := copy(a.pages, data[len(data)/pageBytes*pageBytes:])
	if len(a.pages) > retainedBufferBytes {
		a.resize(used, pageBytes)
	}
}

func (a *appender) resize(used, size int) {
	pages := disk.NewPages(size)
	copy(pages, a.pages[:used])
	a.pages = pages
}

func (a *appender) close() (err error) {
	if a.file != nil {
		err, a.file = a.file.Close(), nil
	}
	return err
}
