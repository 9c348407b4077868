package httpapi

import (
	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/provider"
)

// verify checks an inbound request whose header block is x.scratch, and takes
// its credential out of that. It answers a handshake itself.
func (s *Server) verify(x *exchange) (isEvent bool, r *refusal) {
	h, verifier := &x.http.Request.Header, x.channel.Verifier
	path, _ := splitTarget(h.RequestURI())
	x.unverified = provider.Request{
		Method: h.Method(), Mount: path[:len(path)-len(x.subPath)], SubPath: x.subPath, Query: x.query,
		Headers: x.scratch, Body: x.body.bytes, Arrival: s.config.Clock.Now(), Host: h.Host(), PublicURL: s.config.PublicURL,
	}
	reply, failure := verifier.Check(&x.unverified)
	x.scratch = x.unverified.Headers
	switch {
	case failure != nil:
		if s.config.Rejected != nil {
			s.config.Rejected(x.channel, &x.unverified, failure)
		}
		r = refuse(fasthttp.StatusUnauthorized, "verification failed: %s", failure.Detail)
		r.challenge = verifier.Challenge
		return false, r
	case reply != nil:
		x.http.SetStatusCode(reply.Status)
		x.http.SetContentType(reply.ContentType)
		// The body repeats the sender's text, which no browser may take for a page.
		x.http.Response.Header.Set(fasthttp.HeaderXContentTypeOptions, "nosniff")
		x.http.Response.SetBodyRaw([]byte(reply.Body))
		return false, nil
	}
	return true, nil
}
