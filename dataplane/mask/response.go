package mask

import (
	"bytes"
	"errors"
	"io"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// Response is what is kept of a recipient's answer.
type Response struct {
	// Headers is a header block.
	Headers, Body []byte
	// Truncated says that Body is only the start of the body.
	Truncated bool
}

// MayEcho reports whether a response has any text that could repeat a
// credential. Most do not, and then none need be collected.
func (r Response) MayEcho() bool {
	for name, value := range header.All(r.Headers) {
		if !isPlainHeader(name) && string(value) != Masked {
			return true
		}
	}
	return len(r.Body) >= minCredentialBytes
}

// MaskResponse masks the credentials in a response, and reports whether viewers
// may read the result. They may not if some of it could not be searched, or if it
// repeats an ordinary value, which is left as it is. A compressed body that contains a
// credential is kept inflated, up to limit bytes.
// If there were too many credentials to search for, all that could repeat one is masked.
// Nothing is allocated for a plain response that contains none.
func (s *Secrets) MaskResponse(r Response, limit int) (_ Response, checked bool) {
	if len(s.list) == 0 {
		return r, true
	}
	s.unmasked = false
	r.Headers = s.maskHeaders(r.Headers)
	if s.lostCredential {
		return maskWhole(r), false
	}
	if IsGzip(r.Body) {
		return s.maskCompressed(r, limit)
	}
	r.Body = replace(r.Body, s.find(r.Body, r.Truncated), whole)
	coding, _ := header.Get(r.Headers, "Content-Encoding")
	return r, s.maskedAll() && (len(r.Body) == 0 || isAmong(coding, "", "identity"))
}

// maskWhole keeps only the parts of a response that cannot repeat a credential.
func maskWhole(r Response) Response {
	masked := Response{Body: r.Body}
	if len(r.Body) >= minCredentialBytes {
		masked.Body = []byte(Masked)
	}
	for name, value := range header.All(r.Headers) {
		if !isPlainHeader(name) {
			value = []byte(Masked)
		}
		if !header.Is(name, "Content-Encoding") {
			masked.Headers = header.AppendField(masked.Headers, name, value)
		}
	}
	return masked
}

func (s *Secrets) maskedAll() bool { return !s.incomplete && !s.unmasked }

func (s *Secrets) maskHeaders(block []byte) []byte {
	var found []span
	start := 0
	for line := range bytes.Lines(block) {
		// The name is searched too, since a short secret is known by it.
		if name, _, _ := bytes.Cut(line, []byte(":")); !isPlainHeader(name) {
			for _, match := range s.find(bytes.TrimRight(line, "\r\n"), false) {
				found = append(found, span{start + match.start, start + match.end})
			}
		}
		start += len(line)
	}
	return replace(block, found, whole)
}

func (s *Secrets) maskCompressed(r Response, limit int) (_ Response, checked bool) {
	in := inflaters.Get().(*inflater)
	defer inflaters.Put(in)
	err := in.inflate(r.Body)
	ended := errors.Is(err, io.EOF)
	found := s.find(in.output.Bytes(), !ended)
	if len(found) == 0 {
		return r, s.maskedAll() && (ended || errors.Is(err, io.ErrUnexpectedEOF))
	}
	body := replace(in.output.Bytes(), found, whole)
	plain := Response{Body: body[:min(len(body), limit)], Truncated: !ended || len(body) > limit}
	for name, value := range header.All(r.Headers) {
		if !header.Is(name, "Content-Encoding") {
			plain.Headers = header.AppendField(plain.Headers, name, value)
		}
	}
	return plain, s.maskedAll()
}
