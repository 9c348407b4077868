package httpclient

import (
	"bytes"
	"math"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// These stand for a length where the headers give none that can be used.
const (
	lengthAbsent  = -1
	lengthInvalid = -2
)

// framing is what a response's status line and headers say about where its body ends.
//
// It follows RFC 9112, 6.3, and also takes the faulty forms that net/http or curl takes: a recipient
// that answered 2xx has the event, and failing the attempt would only send it again. The connection
// of such a response is never reused, since a misread end could pass for the next answer.
type framing struct {
	status int
	// length is the declared one, or lengthAbsent or lengthInvalid.
	length  int64
	chunked bool
	// mayBeUnchunked says that clients disagree on whether this body is chunked, so its first bytes decide.
	mayBeUnchunked bool
	compression    compression
	reusable       bool
}

// parseStatusLine returns the status and the version, such as "1.1", or 0 if the line is invalid.
// The line starts with "HTTP/".
func parseStatusLine(line []byte) (status int, version []byte) {
	rest := line[len(protocolPrefix):]
	end := bytes.IndexAny(rest, " \t")
	if end <= 0 || len(bytes.Trim(rest[:end], "0123456789.")) > 0 {
		return 0, nil
	}
	version, rest = rest[:end], bytes.TrimLeft(rest[end:], " \t")
	code, reason := cutNumber(rest, 10)
	if len(rest)-len(reason) != 3 || code < http.StatusContinue {
		return 0, nil
	}
	return int(code), version
}

// newFraming reads a response's header block.
func newFraming(status int, version, headers []byte) framing {
	isHTTP11 := string(version) == "1.1"
	f := framing{status: status, length: lengthAbsent, reusable: true}
	var hasCoding, keepAlive bool
	for name, value := range header.All(headers) {
		switch {
		case header.Is(name, fasthttp.HeaderContentLength):
			f.addLength(value)
		case header.Is(name, fasthttp.HeaderTransferEncoding):
			hasCoding = true
			f.addCodings(value)
		case header.Is(name, fasthttp.HeaderConnection):
			for option := range bytes.SplitSeq(value, []byte(",")) {
				option = bytes.TrimSpace(option)
				keepAlive = keepAlive || header.Is(option, "keep-alive")
				f.reusable = f.reusable && !header.Is(option, "close")
			}
		}
	}
	if !isHTTP11 {
		f.mayBeUnchunked = f.chunked // HTTP/1.0 has no transfer codings.
		f.reusable = f.reusable && keepAlive && string(version) == "1.0"
	}
	if hasCoding && (!f.chunked || f.mayBeUnchunked || f.length != lengthAbsent) {
		f.reusable = false
	}
	if isHTTP11 && f.compression != uncompressed {
		f.length = lengthAbsent // A transfer coding overrides the length.
	}
	return f
}

// addLength takes one Content-Length line. Of lengths that differ it keeps the largest, since a body
// that is shorter than any of them may be cut off.
func (f *framing) addLength(value []byte) {
	for item := range bytes.SplitSeq(value, []byte(",")) {
		item = bytes.TrimSpace(item)
		digits := bytes.TrimPrefix(item, []byte("+"))
		length, rest := cutNumber(digits, 10)
		if length < 0 {
			length = lengthInvalid
		}
		if length < 0 || len(rest) > 0 || len(digits) != len(item) || f.length != lengthAbsent && f.length != length {
			f.reusable = false
		}
		if f.length == lengthAbsent || length > f.length {
			f.length = length
		}
	}
}

// addCodings takes one Transfer-Encoding line.
func (f *framing) addCodings(value []byte) {
	for item := range bytes.SplitSeq(value, []byte(",")) {
		coding, _, _ := bytes.Cut(item, []byte(";"))
		if coding = bytes.TrimSpace(coding); len(coding) == 0 {
			continue
		}
		f.mayBeUnchunked = f.mayBeUnchunked || f.chunked // Chunked must come last, and once.
		switch {
		case header.Is(coding, "chunked"):
			f.chunked = true
		case header.Is(coding, "identity"):
		case f.compression == uncompressed:
			f.compression = compressionOf(coding)
		default:
			f.compression = unknownCompression
		}
	}
}

// hasPlainLines reports whether raw header lines are free of folds and invalid names, which clients
// and proxies read in differing ways.
func hasPlainLines(raw []byte) bool {
	for line := range bytes.Lines(raw) {
		if name, _, _ := bytes.Cut(line, []byte(":")); !header.ValidName(name) && !isEmptyLine(line) {
			return false
		}
	}
	return true
}

func isEmptyLine(line []byte) bool { return string(line) == crlf || string(line) == "\n" }

// cutNumber splits off the digits that text starts with, in base 10 or 16. The number is -1 if there
// are none, or if it is too large.
func cutNumber(text []byte, base int64) (number int64, rest []byte) {
	for rest = text; len(rest) > 0; rest = rest[1:] {
		digit := int64(rest[0] - '0')
		if letter := rest[0] | 0x20 - 'a'; letter < 6 {
			digit = int64(letter) + 10
		} else if digit > 9 {
			break
		}
		if digit >= base {
			break
		}
		if number > (math.MaxInt64-digit)/base {
			return -1, rest
		}
		number = number*base + digit
	}
	if len(rest) == len(text) {
		return -1, rest
	}
	return number, rest
}
