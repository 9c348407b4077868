package httpapi

import (
	"bytes"
	"regexp"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/telemetry"
)

// undeclaredBodyWait is how long a submission that gives no length is watched for a body. It
// outlasts a delayed TCP acknowledgement, which can delay a client's second write for 200 ms.
const undeclaredBodyWait = 250 * time.Millisecond

var requestLine = regexp.MustCompile(`^\S+ \S+ HTTP/1\.\d\r?\n`)

// badFraming refuses a request whose end is unknown, and so also ends its connection.
func badFraming(message string) *refusal {
	r := invalid("%s", message)
	r.closes = true
	return r
}

func unsupportedCoding() *refusal {
	return badFraming(`the request's Transfer-Encoding is not supported: send a Content-Length, or "Transfer-Encoding: chunked" alone over HTTP/1.1`)
}

// framingHeaders reports which of the two the client sent. The parsed headers cannot tell, because
// fasthttp drops the coding "identity", and makes up a length of 0 where there is none.
func framingHeaders(h *fasthttp.RequestHeader) (hasLength, hasCoding bool) {
	if h.ContentLength() > 0 && !h.ConnectionClose() { // fasthttp sets close if there are both.
		return true, false
	}
	for name := range header.All(h.RawHeaders()) {
		hasLength = hasLength || header.Is(name, fasthttp.HeaderContentLength)
		hasCoding = hasCoding || header.Is(name, fasthttp.HeaderTransferEncoding)
	}
	return hasLength, hasCoding
}

// checkFraming refuses the framing headers that fasthttp lets through and RFC 9112, 6.3 does not.
func checkFraming(h *fasthttp.RequestHeader) *refusal {
	switch hasLength, hasCoding := framingHeaders(h); {
	case hasCoding && hasLength:
		return badFraming("the request has both Transfer-Encoding and Content-Length, so the end of its body is in doubt: send only one")
	case hasCoding && h.ContentLength() != chunkedLength:
		return unsupportedCoding()
	}
	return nil
}

// checkNoUndeclaredBody refuses a request that has no framing header and yet sends a body. HTTP
// gives such a request an empty body, so accepting it would lose what the client sent.
func (x *exchange) checkNoUndeclaredBody() *refusal {
	h := &x.http.Request.Header
	if hasLength, hasCoding := framingHeaders(h); hasLength || hasCoding {
		return nil
	}
	c := x.http.Conn().(*conn)
	following := bytes.TrimLeft(afterHeaders(c.lastRead, h), "\r\n")
	if len(following) == 0 && x.route.kind != telemetry.Other && suggestsBody(h) {
		following = bytes.TrimLeft(c.peek(undeclaredBodyWait), "\r\n")
	}
	if len(following) == 0 || !h.ConnectionClose() && requestLine.Match(following) {
		return nil
	}
	return badFraming(`a body follows the headers, but they do not say where it ends: send a Content-Length, or "Transfer-Encoding: chunked" over HTTP/1.1`)
}

func suggestsBody(h *fasthttp.RequestHeader) bool {
	return h.IsPost() || h.IsPut() || h.IsPatch() || len(h.ContentType()) > 0
}

// afterHeaders returns the part of the connection's last read that follows the request's headers.
func afterHeaders(read []byte, h *fasthttp.RequestHeader) []byte {
	raw := h.RawHeaders()
	// The read may hold other requests too, whose headers may end with the same lines.
	for at := bytes.LastIndex(read, raw); at >= 0 && len(raw) > 0; at = bytes.LastIndex(read[:at], raw) {
		if bytes.HasSuffix(bytes.TrimRight(read[:at], "\r\n"), h.Protocol()) {
			return read[at+len(raw):]
		}
	}
	// The headers began in an earlier read, are empty, or had folded lines that fasthttp has joined in place.
	_, rest, found := bytes.Cut(read, []byte("\r\n\r\n"))
	endsHeaders := found && bytes.HasSuffix(raw, read[:len(read)-len(rest)])
	if !endsHeaders && (!found || read[0] == '\r' || read[0] == '\n') {
		return read // The earlier read ended within the final line breaks.
	}
	return rest
}
