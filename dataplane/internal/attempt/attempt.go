// Package attempt builds, signs and judges attempts. It is the only code that does, whether
// the node sends the request itself or a listener does.
//
// A Builder makes an Attempt of a stored delivery (build.go). A destination signs it when it
// sends it (sign.go), and fills in a Result. Judge decides what follows from that (judge.go).
//
// For a batch, the attempts of several deliveries become the items of one body (batch.go, item.go),
// and the answer may list some of them as failed (failed.go).
package attempt

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Attempt is one try at delivering a request.
type Attempt struct {
	Target  *target.Target
	Request event.Request
	// ChannelHeaders and TransformHeaders are header blocks.
	ChannelHeaders, TransformHeaders []byte
	// Job says that all of the request's headers are custom ones.
	Job bool
	// Transform has the words of the transform that made the request, if one did.
	Transform *mask.TransformWords
	// Batch is nil unless the request is one.
	Batch *Batch
	// EventID and DeliveryID are ids as text. For a batch, both are its id.
	EventID, DeliveryID []byte
	EventType           string
	// Channel is zero for a job.
	Channel ids.ID
	// Expires is when the payload's retention ends, after which no attempt may start.
	Expires time.Time
	// Number counts from 1.
	Number int
	// Timeout covers everything, from fetching a token to the last byte of the last redirect.
	// 0 means 30 s.
	Timeout time.Duration
}

// HeaderLayers returns the blocks of original and custom headers. A later one replaces an earlier one's headers of the same name.
func (a *Attempt) HeaderLayers() [4][]byte {
	return [...][]byte{a.Request.Headers, a.ChannelHeaders, a.Target.Headers, a.TransformHeaders}
}

// Result is what came of an attempt. After redirects, the status, headers and body are those of
// the last request. Credentials are masked, also where the response repeats them.
type Result struct {
	Start    time.Time
	Duration time.Duration
	// URL is where the first request went.
	URL string
	// Status is the recipient's, never a proxy's or a token server's; 0 if none arrived.
	Status int
	// Class is UNSPECIFIED for a success. A 2xx Status alone is not one.
	Class hookwheelv1.ErrorClass
	// Message explains a failure in one bounded line of valid UTF-8.
	Message string
	// RetryAfter holds the values of that header, joined by commas, whatever the status.
	RetryAfter []byte
	// SentHeaders and ResponseHeaders are header blocks.
	SentHeaders, ResponseHeaders []byte
	ResponseBody                 []byte
	// Truncated says that ResponseBody is only the start of the body. It is never set for a
	// target that keeps no body.
	Truncated bool
	// ResponseChecked says that all of the response was searched, and that it repeats nothing
	// of the request that viewers may not read.
	ResponseChecked bool

	failed idSet // These are the ids that the answer to a batch lists.
}

// Succeeded reports whether the recipient answered 2xx, completely and in time.
func (r *Result) Succeeded() bool { return r.Class == hookwheelv1.ErrorClass_ERROR_CLASS_UNSPECIFIED }

// End returns when the attempt ended.
func (r *Result) End() time.Time { return r.Start.Add(r.Duration) }

// ClearResponse forgets the response, and keeps the capacity of its slices.
func (r *Result) ClearResponse() {
	r.Status, r.Truncated = 0, false
	r.RetryAfter, r.ResponseHeaders, r.ResponseBody = r.RetryAfter[:0], r.ResponseHeaders[:0], r.ResponseBody[:0]
}

// MaskEchoes masks secrets in the response, of whose body limit bytes may be kept.
func (r *Result) MaskEchoes(secrets *mask.Secrets, limit int) {
	masked, checked := secrets.MaskResponse(r.Response(), limit)
	r.ResponseHeaders, r.ResponseBody, r.Truncated = masked.Headers, masked.Body, masked.Truncated
	r.ResponseChecked = r.ResponseChecked && checked
}

// Response returns what is stored of the response.
func (r *Result) Response() mask.Response {
	return mask.Response{Headers: r.ResponseHeaders, Body: r.ResponseBody, Truncated: r.Truncated}
}
