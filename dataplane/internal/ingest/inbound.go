package ingest

import (
	"bytes"
	"errors"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/send"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// usualMethods stands in an Allow header for all methods but CONNECT.
const usualMethods = "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"

func (s *Server) admitInbound(a *admission, h *fasthttp.RequestHeader) *refusal {
	channel := s.config.Table.ChannelByToken(a.argument)
	switch {
	case channel == nil:
		return s.unlessBehind(notFound("no channel has this ingest token"))
	case channel.System:
		return forbidden("this channel carries only Hookwheel's own notifications")
	case channel.PublishOnly:
		return forbidden("this channel is publish_only: post to /v1/channels/{channel}/events with an API key")
	case len(channel.Methods) > 0 && !isAmong(h.Method(), channel.Methods):
		return methodNotAllowed(h.Method(), strings.Join(channel.Methods, ", "))
	case h.IsConnect():
		// Passed on, it would ask the recipient for a tunnel.
		return methodNotAllowed(h.Method(), usualMethods)
	}
	if err := send.CheckSubPath(a.subPath); err != nil {
		return invalid("%v", err)
	}
	a.channel, a.limit = channel, channel.MaxBodyBytes
	return nil
}

func (s *Server) inbound(x *exchange) *refusal {
	h := &x.http.Request.Header
	x.scratch = s.withoutOurSecrets(header.Forwardable(x.scratch, h.RawHeaders()), x)
	if x.channel.Verifier != nil {
		if isEvent, r := s.verify(x); !isEvent {
			return r
		}
	}
	x.submission = Inbound(x.channel, send.Request{Method: h.Method(), Path: x.subPath, Query: x.query, Headers: x.scratch, Body: x.body.bytes})
	x.submission.Trace = x.span.Stored
	receipt, err := s.config.Store.Accept(&x.submission)
	if err != nil {
		return s.notStored(err)
	}
	reply := &x.channel.Response
	x.writeReceipt(reply.Status, ids.Event, receipt)
	if reply.Body != nil {
		x.http.Response.SetBodyRaw(reply.Body)
	}
	x.http.SetContentType(reply.ContentType)
	return nil
}

// withoutOurSecrets drops the headers that would hand a recipient the right to
// post: proxies copy the ingest URL into the likes of X-Original-URI, and an
// application may send its API key here too.
func (s *Server) withoutOurSecrets(block []byte, x *exchange) []byte {
	block = withoutLinesHolding(block, x.argument)
	if token, ok := bearerToken(x.http.Request.Header.Peek(fasthttp.HeaderAuthorization)); ok {
		if _, err := s.config.Table.Authenticate(string(token), s.config.Clock.Now()); !errors.Is(err, routing.ErrUnknownKey) {
			return withoutLinesHolding(block, token)
		}
	}
	return block
}

// withoutLinesHolding edits block in place.
func withoutLinesHolding(block, secret []byte) []byte {
	if !bytes.Contains(block, secret) {
		return block
	}
	kept := block[:0]
	for line := range bytes.Lines(block) {
		if !bytes.Contains(line, secret) {
			kept = append(kept, line...)
		}
	}
	return kept
}
