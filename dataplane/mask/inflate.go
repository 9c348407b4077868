package mask

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"sync"
)

// maxInflatedBytes is how much of a compressed body is searched.
const maxInflatedBytes = 256 << 10

// IsGzip reports whether a body starts as every gzip stream does. Its headers are not asked, since they may be wrong.
func IsGzip(body []byte) bool { return bytes.HasPrefix(body, []byte("\x1f\x8b")) }

// Inflate returns as much of a gzip body as is searched for credentials, and so may be shown. It is
// not complete if the body is longer, cut off or damaged.
func Inflate(body []byte) (inflated []byte, complete bool) {
	in := inflaters.Get().(*inflater)
	defer inflaters.Put(in)
	err := in.inflate(body)
	return bytes.Clone(in.output.Bytes()), errors.Is(err, io.EOF)
}

// inflater is the memory that inflating one body takes.
type inflater struct {
	reader gzip.Reader
	output bytes.Buffer
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

// inflate fills the output. It returns io.EOF if that is all of the body, and nil if there may be more.
func (in *inflater) inflate(body []byte) error {
	in.output.Reset()
	err := in.reader.Reset(bytes.NewReader(body))
	if err == nil {
		_, err = io.CopyN(&in.output, &in.reader, maxInflatedBytes)
	}
	return err
}
