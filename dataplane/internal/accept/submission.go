package accept

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Submission is an event that has passed every check.
type Submission struct {
	Channel        *routing.Channel
	Request        event.Request
	Type           string
	IdempotencyKey string
	OrderingKey    string
	DeliverAt      time.Time // zero: at once
	// OnlyDuplicate stores nothing: the receipt says only whether the key is taken.
	OnlyDuplicate bool
	// Trace is nil unless the request is traced.
	Trace []byte
}

// Inbound returns the submission of a request to a channel's secret URL.
func Inbound(channel *routing.Channel, request event.Request) Submission {
	return Submission{
		Channel:        channel,
		Request:        request,
		Type:           channel.TypeOf(request.Headers, request.Body),
		IdempotencyKey: channel.IdempotencyKey(&request),
	}
}

// Job is an outbound request that has passed every check.
type Job struct {
	Project        *routing.Project
	URL            string
	Request        event.Request
	IdempotencyKey string
	Timeout        time.Duration            // zero: the retry policy's
	Retry          *hookwheelv1.RetryPolicy // nil: the default for jobs
	StoreResponse  bool
	DeliverAt      time.Time // zero: at once
	// OnlyDuplicate stores nothing: the receipt says only whether the key is taken.
	OnlyDuplicate bool
	// Trace is nil unless the request is traced.
	Trace []byte
}

// Outcome is the result for one submission of a batch.
type Outcome struct {
	event.Receipt
	Err error
}
