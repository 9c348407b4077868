// Package destination says what the dispatcher needs from a kind of recipient. Each kind is a
// folder here: httpclient calls a URL, and pull hands attempts to a listener that asks for them.
package destination

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
)

// Destination takes attempts to recipients of one kind.
type Destination interface {
	// Send either makes the attempt, overwrites result and returns true, or hands the attempt to
	// someone who will report its result later and returns false. The second is only for a destination
	// that takes its attempts from a dispatch.Feed. It must not change the attempt,
	// and must copy what it keeps of it, other than the body, path and query.
	Send(ctx context.Context, a *attempt.Attempt, result *attempt.Result) (made bool)
}
