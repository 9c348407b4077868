package history

import "github.com/hookwheel/hookwheel/dataplane/ids"

// SetOwned replaces the Owned of the tail's scope, since a tail outlasts changes to endpoints.
func (t *Tail) SetOwned(endpoints []ids.ID) { t.scope.Owned = endpoints }
