package httpclient

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/dataplane/mask"
)

const maxRedirects = 3

func isRedirect(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return false
}

// follow turns h into the hop that the response just read redirects to.
func (c *call) follow(a *attempt.Attempt, h *hop, status, followed int) *failure {
	location, _ := header.Get(c.responseHeaders, "Location")
	if len(location) == 0 {
		return fail(classRedirect, "answered %s without a Location", describeStatus(status))
	}
	c.redirected = true
	stage := "redirected to " + mask.URL(string(location))
	if followed == maxRedirects {
		return fail(classRedirect, "the limit is %d redirects", maxRedirects).during(stage)
	}
	next, err := resolveLocation(h.route.URL.Origin(), string(c.requestTarget), string(location))
	if err != nil {
		return fail(classRedirect, "%v", err).during(stage)
	}
	if next.Origin() != h.route.URL.Origin() {
		if a.Batch != nil {
			return fail(classRedirect, "a batch is not sent on to another origin, since its body may hold credentials").during(stage)
		}
		h.foreign, h.bearer, h.route.TLS = true, nil, h.route.TLS.WithoutCertificate()
	}
	h.route.URL = next
	if failed := c.permit(h.route); failed != nil {
		return failed.during(stage)
	}
	c.requestTarget = next.AppendRequestTarget(c.requestTarget[:0], nil, nil)
	return nil
}

func resolveLocation(origin, requestTarget, location string) (*target.URL, error) {
	location = strings.ReplaceAll(location, " ", "%20")
	base, err := url.Parse(origin + requestTarget)
	if err != nil {
		// A sub-path is forwarded even with broken escapes; then only the origin is usable.
		base, err = url.Parse(origin)
	}
	if err == nil {
		if resolved, err := base.Parse(location); err == nil {
			resolved.User = nil // A recipient does not choose our credentials.
			location = resolved.String()
		}
	}
	return target.ParseURL(location)
}
