package send

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

const (
	maxResponseHeadBytes = 64 << 10
	maxInterimResponses  = 100
	// maxFailureBodyBytes is how much of a failure's body is worth reading to keep the connection.
	maxFailureBodyBytes = 256 << 10
	// maxFramingBytes bounds the status line and framing headers that the parser is given.
	maxFramingBytes = 1 << 10

	// fasthttp's content lengths for the bodies that have none.
	lengthChunked    = -1
	lengthUntilClose = -2
)

// responseError is a fault in what the recipient sent, as opposed to one of the connection.
type responseError string

func (e responseError) Error() string { return string(e) }

const (
	errNotHTTP     responseError = "the answer is not HTTP/1.x"
	errHeadCutOff  responseError = "the connection closed in the middle of the headers"
	errBadFraming  responseError = "the status line, Content-Length or Transfer-Encoding is invalid"
	errBodyCutOff  responseError = "the body is cut off"
	errBrokenChunk responseError = "the chunked body is cut off or malformed"
)

var errNoAnswer = errors.New("the connection closed without an answer")

// parser has fasthttp work out a response's framing and decode its body. It is taken only once
// the headers have arrived.
//
// fasthttp is shown the status line and the framing headers alone. Given the rest it would need a
// buffer of the largest size allowed for every call, would lose the case and order that history
// shows, and would fail a good 200 for bare line feeds or a repeated Content-Length.
type parser struct {
	response fasthttp.Response
	framing  []byte
	source   bytes.Reader
	reader   *bufio.Reader
	chunk    [readBufferBytes]byte
}

func newParser() *parser { return &parser{reader: bufio.NewReaderSize(nil, maxFramingBytes)} }

func (s *Sender) releaseParser(p *parser) {
	p.response.Reset()
	if cap(p.framing) <= maxPooledBytes {
		s.parsers.Put(p)
	}
}

// readResponse reads one response to its end, and reports whether another request may follow.
func (c *call) readResponse(limit int, result *Result) (reusable bool, failed *failure) {
	p, err := c.readFinalHead()
	if _, malformed := errors.AsType[responseError](err); malformed {
		return false, c.failIO(classResponse, "reading the response's headers", err)
	} else if err != nil {
		return false, c.failIO(classConnection, "waiting for the response", err)
	}
	defer c.sender.releaseParser(p)
	head := &p.response.Header
	result.Status = head.StatusCode()
	c.recordHeaders(result)

	length := head.ContentLength()
	switch status := result.Status; {
	case status < http.StatusOK:
		return false, nil
	case c.sentHEAD():
		reusable = true
	case status == http.StatusNoContent || status == http.StatusNotModified:
		// A server that announces a body here may go on to send one.
		reusable = length <= 0 && length != lengthChunked
	case length == 0:
		reusable = true
	default:
		if err := p.readBody(c.reader, limit, result); err != nil {
			result.Truncated = limit > 0
			return false, c.failIO(classResponse, "reading the response's body", explainBodyError(err, length))
		}
		reusable = length != lengthUntilClose
	}
	return reusable && !head.ConnectionClose() && c.reader.Buffered() == 0, nil
}

// readFinalHead skips interim responses, and leaves the final one's headers in c.responseHeaders.
func (c *call) readFinalHead() (*parser, error) {
	for range maxInterimResponses {
		if err := c.readRawHead(); err != nil {
			return nil, err
		}
		statusLine, lines, _ := bytes.Cut(c.rawHead, []byte("\n"))
		c.responseHeaders = header.Unfold(c.responseHeaders[:0], lines)

		p := c.sender.parsers.Get().(*parser)
		err := p.parseFraming(statusLine, c.responseHeaders)
		if status := p.response.StatusCode(); err == nil && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
			return p, nil
		}
		c.sender.releaseParser(p)
		if err != nil {
			return nil, err
		}
	}
	return nil, responseError(fmt.Sprintf("%d interim responses came, and no final one", maxInterimResponses))
}

// readRawHead reads a status line and headers, through the empty line, into c.rawHead.
func (c *call) readRawHead() error {
	const protocol = "HTTP/1."
	c.rawHead = c.rawHead[:0]
	for total, lineStart := 0, 0; ; {
		piece, err := c.reader.ReadSlice('\n')
		if total += len(piece); total > maxResponseHeadBytes {
			return responseError(fmt.Sprintf("the headers are over the limit of %d bytes", maxResponseHeadBytes))
		}
		c.rawHead = append(c.rawHead, piece...)
		line := c.rawHead[lineStart:]
		empty := string(line) == crlf || string(line) == "\n"
		known := min(len(c.rawHead), len(protocol))
		switch {
		case empty && lineStart == 0: // Some servers end a body with a line break too many.
			c.rawHead = c.rawHead[:0]
		case empty:
			return nil
		case string(c.rawHead[:known]) != protocol[:known]:
			return errNotHTTP
		case err == nil:
			lineStart = len(c.rawHead)
		case errors.Is(err, bufio.ErrBufferFull):
		case !errors.Is(err, io.EOF):
			return err
		case len(c.rawHead) == 0:
			return errNoAnswer
		default:
			return errHeadCutOff
		}
	}
}

func (p *parser) parseFraming(statusLine, headers []byte) error {
	const usefulBytes = 32 // What follows is the reason phrase.
	statusLine = bytes.TrimSuffix(statusLine[:min(len(statusLine), usefulBytes)], []byte("\r"))
	p.framing = append(append(p.framing[:0], statusLine...), crlf...)
	var length []byte
	for name, value := range header.All(headers) {
		switch {
		case header.Is(name, fasthttp.HeaderContentLength):
			if len(length) > 0 && bytes.Equal(value, length) {
				continue
			}
			length = value
		case !header.Is(name, fasthttp.HeaderTransferEncoding) && !header.Is(name, fasthttp.HeaderConnection):
			continue
		}
		p.framing = header.AppendField(p.framing, name, value)
	}
	p.framing = append(p.framing, crlf...)
	p.source.Reset(p.framing)
	p.reader.Reset(&p.source)

	// fasthttp reports the status 000 as 200.
	_, code, _ := bytes.Cut(statusLine, []byte(" "))
	if p.response.Header.Read(p.reader) != nil || bytes.HasPrefix(bytes.TrimLeft(code, " "), []byte("0")) {
		return errBadFraming
	}
	return nil
}

// readBody keeps the first limit bytes and reads on to the end, since only that shows a body to
// be whole.
func (p *parser) readBody(source *bufio.Reader, limit int, result *Result) error {
	p.response.StreamBody = true
	if err := p.response.ReadBody(source, 0); err != nil {
		return err
	}
	stream := p.response.BodyStream()
	for total := 0; total <= maxFailureBodyBytes || isSuccess(result.Status); {
		n, err := stream.Read(p.chunk[:])
		total += n
		result.ResponseBody = append(result.ResponseBody, p.chunk[:min(n, limit-len(result.ResponseBody))]...)
		result.Truncated = limit > 0 && total > limit
		if err == io.EOF { // Not errors.Is: a wrapped EOF is a chunk that was cut off.
			return nil
		} else if err != nil {
			return err
		}
	}
	return errBodyCutOff
}

// explainBodyError replaces fasthttp's errors, which quote the response.
func explainBodyError(err error, length int) error {
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return err
	}
	if length == lengthChunked {
		return errBrokenChunk
	}
	return errBodyCutOff
}

func (c *call) recordHeaders(result *Result) {
	for name, value := range header.All(c.responseHeaders) {
		switch {
		case header.IsCredential(name):
			value = []byte(header.Masked)
		case header.Is(name, fasthttp.HeaderLocation):
			value = egress.AppendMaskedURL(nil, value)
		case header.Is(name, fasthttp.HeaderRetryAfter):
			result.RetryAfter = append(result.RetryAfter[:0], value...)
		}
		result.ResponseHeaders = header.AppendField(result.ResponseHeaders, name, value)
	}
}
