package dataplane

// HoldRequests makes them wait, for a few seconds at most, until release is called.
// It is for a table that may be out of date. Call it once, before Serve.
func (p *Plane) HoldRequests() (release func()) { return p.server.Hold() }
