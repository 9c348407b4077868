package httpclient

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"math"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// maxFailureBodyBytes is how much of a failure's body is worth reading to keep the connection.
const maxFailureBodyBytes = 256 << 10

// responseBody reads one body to its end, since only that shows it to be whole, and keeps its start.
type responseBody struct {
	source *bufio.Reader
	framing
	// kept holds the first limit bytes, and total counts all that were read.
	kept  []byte
	limit int
	total int64
}

func (b *responseBody) read() error {
	if b.chunked && (!b.mayBeUnchunked || b.length != 0 && b.startsWithChunk()) {
		return b.readChunks()
	}
	switch b.length {
	case lengthInvalid:
		return errBadLength
	case lengthAbsent:
		b.reusable = false
		if err := b.take(math.MaxInt64); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	}
	return explainEnd(b.take(b.length), errBodyCutOff)
}

// take reads count bytes of the body, and returns io.EOF if the connection closes first.
func (b *responseBody) take(count int64) error {
	for count > 0 {
		if b.total > maxFailureBodyBytes && !isSuccess(b.status) {
			return errBodyCutOff
		}
		if _, err := b.source.Peek(1); err != nil {
			return err
		}
		// Neither of the next two calls can fail for bytes that are buffered.
		piece, _ := b.source.Peek(int(min(count, int64(b.source.Buffered()))))
		b.kept = append(b.kept, piece[:min(len(piece), b.limit-len(b.kept))]...)
		_, _ = b.source.Discard(len(piece))
		b.total += int64(len(piece))
		count -= int64(len(piece))
	}
	return nil
}

// startsWithChunk reports whether the body starts like a chunk's size line.
func (b *responseBody) startsWithChunk() bool {
	const longestSize = 16
	for n := 1; n <= longestSize+1; n++ {
		if b.length >= 0 && int64(n) > b.length {
			break // A plain body ends here, and nothing more may come.
		}
		start, err := b.source.Peek(n)
		if err != nil {
			return b.length < 0 && !errors.Is(err, io.EOF)
		}
		if size, rest := cutNumber(start, 16); len(rest) > 0 {
			return size >= 0 && bytes.ContainsAny(rest, "\r\n;")
		}
	}
	return false
}

func (b *responseBody) readChunks() error {
	for {
		size, err := b.readChunkSize()
		if err == nil && size == 0 {
			return explainEnd(b.skipTrailers(), errBrokenChunk)
		}
		if err == nil {
			err = b.take(size)
		}
		if err == nil {
			err = b.readChunkEnd()
		}
		if err != nil {
			return explainEnd(err, errBrokenChunk)
		}
	}
}

func (b *responseBody) readChunkSize() (int64, error) {
	line, err := b.source.ReadSlice('\n')
	size, rest := cutNumber(line, 16)
	if rest = bytes.TrimLeft(rest, " \t"); string(rest) != crlf && !bytes.HasPrefix(rest, []byte(";")) {
		b.reusable = false
	}
	if err = b.finishLine(line, err); err == nil && size < 0 {
		return 0, errBrokenChunk
	}
	return size, err
}

// readChunkEnd reads the line break after a chunk's data.
func (b *responseBody) readChunkEnd() error {
	for returns := 0; ; returns++ {
		switch c, err := b.source.ReadByte(); {
		case err != nil:
			return err
		case c == '\n':
			b.reusable = b.reusable && returns == 1
			return nil
		case c != '\r':
			return errBrokenChunk
		}
	}
}

func (b *responseBody) skipTrailers() error {
	for {
		line, err := b.source.ReadSlice('\n')
		last := isEmptyLine(line)
		b.reusable = b.reusable && hasPlainLines(line)
		if err := b.finishLine(line, err); err != nil || last {
			return err
		}
	}
}

// finishLine takes what ReadSlice returned, and skips the rest of a line that overflowed the buffer.
func (b *responseBody) finishLine(line []byte, err error) error {
	if end := bytes.IndexByte(line, '\r'); end < 0 || string(line[end:]) != crlf {
		b.reusable = false
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = b.source.ReadSlice('\n')
	}
	return err
}

// explainEnd returns cutOff if err says that the connection closed.
func explainEnd(err error, cutOff responseError) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return cutOff
	}
	return err
}

// compression is a transfer coding other than chunked.
type compression uint8

const (
	uncompressed compression = iota
	gzipCompression
	zlibCompression
	unknownCompression
)

func compressionOf(coding []byte) compression {
	switch {
	case header.Is(coding, "gzip"), header.Is(coding, "x-gzip"):
		return gzipCompression
	case header.Is(coding, "deflate"):
		return zlibCompression
	}
	return unknownCompression
}

// content returns the kept bytes with their transfer coding undone, within the limit, and whether
// they are only the start. Bytes that cannot be decoded are returned as they came.
func (b *responseBody) content() (content []byte, truncated bool) {
	truncated = b.total > int64(b.limit)
	var decoder io.Reader
	var err error
	switch {
	case len(b.kept) == 0, b.compression == uncompressed, b.compression == unknownCompression:
		return b.kept, truncated
	case b.compression == gzipCompression:
		decoder, err = gzip.NewReader(bytes.NewReader(b.kept))
	default:
		decoder, err = zlib.NewReader(bytes.NewReader(b.kept))
	}
	if err != nil {
		return b.kept, truncated
	}
	content, err = io.ReadAll(io.LimitReader(decoder, int64(b.limit)+1))
	return content[:min(len(content), b.limit)], err != nil || len(content) > b.limit
}
