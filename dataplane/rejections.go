package dataplane

import (
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/rejection"
)

type (
	// Rejections accepts the requests that channels refused, once they pass verification.
	Rejections = rejection.Reviewer
	// LimitError is why a project that is past one of its limits accepts no more of them.
	LimitError = event.LimitError
)

// Rejections returns the plane's reviewer of rejections. History lists them.
func (p *Plane) Rejections() *Rejections { return p.rejections }
