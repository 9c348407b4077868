package httpclient

import "github.com/hookwheel/hookwheel/dataplane/mask"

// maskEchoes masks the request's credentials where the recipient has repeated them.
func (c *call) maskEchoes(a *Attempt, result *Result) {
	redirected := c.redirected || isRedirect(result.Status)
	if result.ResponseChecked = true; !redirected && !result.response().MayEcho() {
		return
	}
	secrets := mask.NewSecrets()
	defer secrets.Release()
	secrets.AddCustomHeaders(a.ChannelHeaders)
	secrets.AddCustomHeaders(a.Target.headers) // The URL's user and password are among these.
	secrets.AddCustomHeaders(a.TransformHeaders)
	if a.Job {
		secrets.AddCustomHeaders(a.Request.Headers)
	} else {
		secrets.AddOriginal(a.Request.Headers, a.Request.Query)
	}
	if c.bearer != nil {
		secrets.AddAuthorization(c.bearer.authorization)
	}
	u := a.Target.route.url
	c.head = u.appendRequestTarget(c.head[:0], nil, nil)
	if a.Job {
		secrets.AddRequestTarget(c.head)
	} else {
		secrets.AddEndpointTarget(c.head)
	}
	if a.Transform != nil {
		secrets.AddTransform(a.Transform)
		secrets.AddRequestTarget(u.appendRequestTarget(nil, a.Request.Path, a.Request.Query))
	}
	if redirected {
		// A redirect's target is the only text of the recipient's that a message quotes.
		result.Message = printable(string(secrets.Mask([]byte(result.Message))))
	}
	if c.redirected {
		secrets.AddRequestTarget(c.requestTarget)
	}
	result.MaskEchoes(secrets, a.Target.responseLimit)
}

// MaskEchoes masks secrets in the response, of whose body limit bytes may be kept.
func (r *Result) MaskEchoes(secrets *mask.Secrets, limit int) {
	masked, checked := secrets.MaskResponse(r.response(), limit)
	r.ResponseHeaders, r.ResponseBody, r.Truncated = masked.Headers, masked.Body, masked.Truncated
	r.ResponseChecked = r.ResponseChecked && checked
}

func (r *Result) response() mask.Response {
	return mask.Response{Headers: r.ResponseHeaders, Body: r.ResponseBody, Truncated: r.Truncated}
}
