package payload

import (
	"bytes"
	"io"
)

// Reader reads the body with that number without copying its document.
func (s *Set) Reader(number int) (body io.Reader, size int) {
	document := s.documentOf(number)
	return io.MultiReader(bytes.NewReader(s.appendStamp(nil, number)), bytes.NewReader(document)), stampBytes + len(document)
}
