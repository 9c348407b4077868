package httpclient

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/build"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/dataplane/mask"
)

const crlf = "\r\n"

// userAgent leaves out the parentheses of "(devel)", which a product's version may not hold.
var userAgent = "Hookwheel/" + strings.Trim(build.Version(), "()")

// appendUserAgent names Hookwheel, since many firewalls refuse a request with no User-Agent.
func appendUserAgent(dst []byte) []byte {
	return header.Append(dst, fasthttp.HeaderUserAgent, userAgent)
}

// hop is one request of an attempt: the first, or one that follows a redirect.
type hop struct {
	route target.Route
	// bearer is the OAuth2 token to present, if any.
	bearer *token
	// foreign is set for good once a redirect has left the target's origin.
	foreign bool
}

func checkRequest(request *event.Request) *failure {
	if err := cmp.Or(request.CheckMethod(), event.CheckSubPath(request.Path)); err != nil {
		return fail(classRequest, "%v", err)
	}
	return nil
}

// buildHead puts the request line and headers in c.head, and the headers as history keeps them in result.
func (c *call) buildHead(a *attempt.Attempt, h *hop, result *attempt.Result) *failure {
	head := c.head[:0]
	head = append(head, a.Request.Method...)
	if len(head) == 0 {
		head = append(head, fasthttp.MethodPost...)
	}
	needsLength := len(a.Request.Body) > 0 || expectsBody(head)
	head = append(append(append(head, ' '), c.requestTarget...), " HTTP/1.1"+crlf...)

	start := len(head)
	head = header.Append(head, "Host", h.route.URL.Authority())
	head, failed := appendLayers(head, a, h.foreign)
	if failed != nil {
		return failed
	}
	if h.bearer != nil {
		head = header.Append(head, fasthttp.HeaderAuthorization, h.bearer.authorization)
	}
	own := len(head) // No credential comes after this.
	head = c.signer.AppendHeaders(head, a, result.Start)
	if needsLength {
		head = appendContentLength(head, len(a.Request.Body))
	}
	result.SentHeaders = append(mask.AppendHeaders(result.SentHeaders[:0], head[start:own]), head[own:]...)
	head = append(head, crlf...)
	c.head = head
	return nil
}

// appendLayers adds the original and custom headers; a later layer replaces an earlier one's
// headers of the same name. It trusts none of them, as some come from scripts. If they leave no
// User-Agent with a value, it adds Hookwheel's.
func appendLayers(dst []byte, a *attempt.Attempt, foreign bool) ([]byte, *failure) {
	layers := a.HeaderLayers()
	hasUserAgent := false
	for i, layer := range layers {
		if len(layer) == 0 {
			continue
		}
		var replaced header.Names
		for _, later := range layers[i+1:] {
			replaced.AddAll(later)
		}
		custom := i > 0
		for name, value := range header.All(layer) {
			switch {
			case !header.ValidName(name) || !header.ValidValue(value):
				return nil, fail(classRequest, "header %.64q holds a character that HTTP does not allow", name)
			case a.Batch != nil && header.DescribesBody(name): // A custom one describes the items, and is in them.
				if !custom {
					dst = header.AppendField(dst, name, value)
				}
			case replaced.Has(name), a.Target.Reserved.Has(name), header.IsHopByHop(name):
			case foreign && (custom && !header.DescribesBody(name) || mask.IsCredential(name)):
			case header.Is(name, fasthttp.HeaderUserAgent):
				if len(value) > 0 {
					dst, hasUserAgent = header.AppendField(dst, name, value), true
				}
			default:
				if err := event.CheckMethodOverride(name, value); err != nil {
					return nil, fail(classRequest, "%v", err)
				}
				dst = header.AppendField(dst, name, value)
			}
		}
	}
	if !hasUserAgent {
		dst = appendUserAgent(dst)
	}
	return dst, nil
}

// expectsBody reports whether servers want a Content-Length with this method even if it is 0.
func expectsBody(method []byte) bool {
	switch string(method) {
	case fasthttp.MethodGet, fasthttp.MethodHead, fasthttp.MethodDelete, fasthttp.MethodOptions:
		return false
	}
	return true
}

// describeStatus gives the standard wording, not the recipient's.
func describeStatus(status int) string {
	if text := http.StatusText(status); text != "" {
		return strconv.Itoa(status) + " " + text
	}
	return strconv.Itoa(status)
}

func appendContentLength(dst []byte, length int) []byte {
	return append(strconv.AppendInt(append(dst, "Content-Length: "...), int64(length), 10), crlf...)
}
