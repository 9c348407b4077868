package httpapi

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Store is where the server puts what it accepts.
//
// Arguments and the bytes that they point to are reused once a call returns,
// so a Store copies what it keeps. A call waits at most 5 s for a
// leader. Any error but ErrNotFound and LimitError is answered with 503, and its
// text is shown to the sender.
type Store interface {
	// Accept returns once the event is durable.
	Accept(*accept.Submission) (event.Receipt, error)
	// AcceptBatch returns one outcome per submission, in order.
	AcceptBatch([]*accept.Submission) []accept.Outcome
	// AcceptJob returns once the job is durable.
	AcceptJob(*accept.Job) (event.Receipt, error)
	// Job returns a job as it stands.
	Job(ctx context.Context, project, id ids.ID) (*hookwheelv1.Job, error)
	// CancelJob cancels a job if it is pending, and returns it.
	CancelJob(ctx context.Context, by *routing.Key, project, id ids.ID) (*hookwheelv1.Job, error)
	// Ready says why events cannot be accepted now, or returns nil.
	Ready() error
}
