package dataplane

import "github.com/hookwheel/hookwheel/dataplane/internal/history"

type (
	// History reads events, deliveries, jobs and statistics from the leaders of
	// their partitions. A bad filter gives a *routing.FieldError.
	History = history.Client
	// HistoryScope is the part of history that a call is about.
	HistoryScope = history.Scope
	// Paging asks for one page of history.
	Paging = history.Paging
)

// MaxFilterItems is the longest that each list of a history filter may be.
const MaxFilterItems = history.MaxFilterItems

// Why a call to History fails, for errors.Is.
var (
	ErrNotFound    = history.ErrNotFound
	ErrNoAttempt   = history.ErrNoAttempt
	ErrUnavailable = history.ErrUnavailable
)

// History returns the plane's read side.
func (p *Plane) History() *History { return p.history }
