package httpapi

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/valyala/fasthttp"
)

const (
	// prefetchBytes is how much of a body fasthttp reads before the handler.
	prefetchBytes = 8 << 10
	// chunkedLength is fasthttp's length for a chunked body.
	chunkedLength = -1
)

// arrivesWithHeaders reports whether fasthttp has read the whole body by the
// time that the handler runs.
func arrivesWithHeaders(h *fasthttp.RequestHeader) bool {
	length := h.ContentLength()
	return length != chunkedLength && length <= prefetchBytes
}

// readBody reads the whole body into x.body, reserving its memory first.
func (s *Server) readBody(x *exchange) (r *refusal) {
	s.beginUpload(x)
	defer s.buffers.finish(&x.upload, &x.body)
	switch length := x.http.Request.Header.ContentLength(); {
	case length == chunkedLength:
		r = s.readChunked(x)
	case length > 0:
		r = s.readDeclared(x, length)
	default:
		r = x.checkNoUndeclaredBody()
	}
	x.body.whole = r == nil
	return r
}

func (s *Server) readDeclared(x *exchange, length int) *refusal {
	for len(x.body.bytes) < length {
		if filled := len(x.body.bytes); filled == cap(x.body.bytes) {
			if r := s.makeRoom(x, s.buffers.nextSize(filled, length)); r != nil {
				return r
			}
		}
		err := x.upload.readInto(&x.body, min(cap(x.body.bytes), length))
		switch {
		case err == nil || len(x.body.bytes) == length:
		case errors.Is(err, io.EOF):
			return invalid("the upload was cut off after %d of %d bytes", len(x.body.bytes), length)
		default:
			return s.readFailure(err)
		}
	}
	return nil
}

func (s *Server) readChunked(x *exchange) *refusal {
	u := &x.upload
	for {
		var err error
		if room := min(cap(x.body.bytes), x.limit); len(x.body.bytes) < room {
			err = u.readInto(&x.body, room)
		} else {
			// Only a further byte shows that more room is needed.
			var next [1]byte
			var n int
			if n, err = u.read(next[:]); n > 0 {
				if r := s.extend(x, next[0]); r != nil {
					return r
				}
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return s.readFailure(err)
		}
	}
}

// extend moves a full buffer to the next tier and appends a byte to it.
func (s *Server) extend(x *exchange, next byte) *refusal {
	filled := len(x.body.bytes)
	if filled >= x.limit {
		return x.tooLarge()
	}
	if r := s.makeRoom(x, s.buffers.nextSize(filled, x.limit)); r != nil {
		return r
	}
	x.body.bytes = append(x.body.bytes, next)
	return nil
}

func (s *Server) makeRoom(x *exchange, size int) *refusal {
	copies := 1
	if x.route.decodes {
		copies = 2
	}
	if !s.buffers.grow(s.ctx, &x.upload, &x.body, size, copies) {
		return overShare("the sender has its share of this node's buffers for bodies of this size")
	}
	return nil
}

// readFailure explains why a request could not be read.
func (s *Server) readFailure(err error) *refusal {
	var tooLong *fasthttp.ErrSmallBuffer
	// fasthttp hides the cause of an error in a chunk's framing, but for its text.
	is := func(cause error) bool { return errors.Is(err, cause) || strings.HasSuffix(err.Error(), cause.Error()) }
	switch {
	case errors.As(err, &tooLong):
		return refuse(fasthttp.StatusRequestHeaderFieldsTooLarge,
			"the request line and headers exceed the limit of %d bytes", maxHeaderBytes)
	case is(errGaveWay):
		return overShare(errGaveWay.Error())
	case errors.Is(err, fasthttp.ErrUnsupportedTransferEncoding):
		return unsupportedCoding()
	case is(os.ErrDeadlineExceeded), is(fasthttp.ErrTimeout):
		return refuse(fasthttp.StatusRequestTimeout,
			"the request came too slowly: the limits are %v for the headers or a pause, and %d KiB a second for the body",
			s.config.ReadTimeout, minUploadRate>>10)
	case is(io.EOF), is(io.ErrUnexpectedEOF):
		return invalid("the upload was cut off before its end")
	default:
		return invalid("the request is not valid HTTP/1.1: %s", withoutQuotation(err))
	}
}

// withoutQuotation returns fasthttp's reason, up to where it quotes the request.
func withoutQuotation(err error) string {
	reason := strings.TrimPrefix(err.Error(), "error when reading request headers: ")
	reason, _, _ = strings.Cut(reason, `"`)
	reason, _, _ = strings.Cut(reason, ": buffer size=")
	return strings.TrimRight(reason, ": ")
}
