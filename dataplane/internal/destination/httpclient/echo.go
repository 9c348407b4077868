package httpclient

import (
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/mask"
)

// maskEchoes masks the request's credentials where the recipient has repeated them.
func (c *call) maskEchoes(a *attempt.Attempt, result *attempt.Result) {
	redirected := c.redirected || isRedirect(result.Status)
	if result.ResponseChecked = true; !redirected && !result.Response().MayEcho() {
		return
	}
	secrets := mask.NewSecrets()
	defer secrets.Release()
	secrets.AddCustomHeaders(a.ChannelHeaders)
	secrets.AddCustomHeaders(a.Target.Headers) // The URL's user and password are among these.
	secrets.AddCustomHeaders(a.TransformHeaders)
	if a.Job {
		secrets.AddCustomHeaders(a.Request.Headers)
	} else {
		secrets.AddOriginal(a.Request.Headers, a.Request.Query)
	}
	if c.bearer != nil {
		secrets.AddAuthorization(c.bearer.authorization)
	}
	u := a.Target.Route.URL
	c.head = u.AppendRequestTarget(c.head[:0], nil, nil)
	if a.Job {
		secrets.AddRequestTarget(c.head)
	} else {
		secrets.AddEndpointTarget(c.head)
	}
	if a.Transform != nil {
		secrets.AddTransform(a.Transform)
		secrets.AddRequestTarget(u.AppendRequestTarget(nil, a.Request.Path, a.Request.Query))
	}
	if a.Batch != nil { // These can be too many, so they come after the endpoint's own.
		a.Batch.AddSecrets(secrets)
	}
	if redirected {
		// A redirect's target is the only text of the recipient's that a message quotes.
		result.Message = printable(string(secrets.Mask([]byte(result.Message))))
	}
	if c.redirected {
		secrets.AddRequestTarget(c.requestTarget)
	}
	result.MaskEchoes(secrets, a.Target.ResponseLimit)
}
