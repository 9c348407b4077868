package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/send"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// ErrNotFound is a Store's answer for a job that the project does not have.
var ErrNotFound = errors.New("not found")

// Store is where the server puts what it accepts.
//
// Arguments and the bytes that they point to are reused once a call returns,
// so a Store copies what it keeps. It holds a call for at most 5 s without a
// leader. Any error but ErrNotFound and LimitError is answered with 503, and its
// text is shown to the sender.
type Store interface {
	// Accept returns once the event is durable.
	Accept(*Submission) (Receipt, error)
	// AcceptBatch returns one outcome per submission, in order.
	AcceptBatch([]*Submission) []Outcome
	// AcceptJob returns once the job is durable.
	AcceptJob(*Job) (Receipt, error)
	// Job returns a job as it stands.
	Job(ctx context.Context, project, id ids.ID) (*hookwheelv1.Job, error)
	// CancelJob cancels a job if it is pending, and returns it.
	CancelJob(ctx context.Context, by *routing.Key, project, id ids.ID) (*hookwheelv1.Job, error)
	// Ready says why events cannot be accepted now, or returns nil.
	Ready() error
}

// Submission is an event that has passed every check.
type Submission struct {
	Channel        *routing.Channel
	Request        send.Request
	Type           string
	IdempotencyKey string
	OrderingKey    string
	DeliverAt      time.Time // zero: at once
	// OnlyDuplicate stores nothing: the receipt says only whether the key is taken.
	OnlyDuplicate bool
	// Trace is nil unless the request is traced.
	Trace []byte
}

// Job is an outbound request that has passed every check.
type Job struct {
	Project        *routing.Project
	URL            string
	Request        send.Request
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

// Receipt names what was stored. For a duplicate, ID is the original's.
type Receipt struct {
	ID             ids.ID
	Duplicate      bool
	ContentDiffers bool
}

// Outcome is the result for one submission of a batch.
type Outcome struct {
	Receipt
	Err error
}
