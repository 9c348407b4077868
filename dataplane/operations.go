package dataplane

import (
	"github.com/hookwheel/hookwheel/dataplane/internal/history"
	"github.com/hookwheel/hookwheel/dataplane/internal/replay"
)

type (
	// Operations checks replays and bulk cancels, and asks the partitions about them.
	Operations = replay.Service
	// OperationState is where one of them stands.
	OperationState = replay.State
)

// ErrNotPending is why History.Retry refuses a delivery that has ended.
var ErrNotPending = history.ErrNotPending

// Operations returns the plane's side of the operations that its table lists.
func (p *Plane) Operations() *Operations { return p.operations }
