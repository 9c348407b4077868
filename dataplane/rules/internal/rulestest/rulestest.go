// Package rulestest makes events for the tests of filters and transforms.
package rulestest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
)

// These are header lines for Event.
const (
	AsJSON = "Content-Type: application/json"
	AsForm = "Content-Type: application/x-www-form-urlencoded"
	AsGzip = "Content-Encoding: gzip"
)

// Event returns an event with a body and some header lines.
func Event(body string, headers ...string) view.Event {
	var block []byte
	for _, line := range headers {
		block = append(block, line+"\r\n"...)
	}
	return view.Event{Type: "invoice.paid", MaxBodyBytes: 32 << 20, Request: event.Request{
		Method: []byte("POST"), Path: []byte("/a%2Fb"), Query: []byte("z=1+2&tag=a&tag=b&odd=%"), Headers: block, Body: []byte(body),
	}}
}

// Compressed returns text as a compressing writer encodes it.
func Compressed[W io.WriteCloser](open func(io.Writer) W, text string) string {
	var out bytes.Buffer
	writer := open(&out)
	_, _ = io.WriteString(writer, text) // A buffer takes everything.
	writer.Close()
	return out.String()
}

// Gzipped returns text in gzip.
func Gzipped(text string) string { return Compressed(gzip.NewWriter, text) }

// Bomb inflates to 1 GiB, as a gzip stream may have many members.
func Bomb() string { return strings.Repeat(Gzipped(strings.Repeat(" ", 1<<20)), 1024) }

// Allocated returns the bytes that the whole process allocates during work.
func Allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Push is about 8 KiB of JSON, shaped like an event from GitHub.
func Push() view.Event {
	var repository strings.Builder
	for n := range 80 {
		fmt.Fprintf(&repository, `"field_%d_url":"https://api.example.com/repos/acme/widgets/some/long/path/to/resource/number/%d",`, n, n)
	}
	return Event(`{"action":"opened","repository":{`+repository.String()+`"name":"widgets"},"sender":{"id":1}}`, AsJSON)
}
