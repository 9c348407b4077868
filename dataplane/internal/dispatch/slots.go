package dispatch

// SlotsUsed returns how much of the node's in-flight budget is taken.
func (d *Dispatcher) SlotsUsed() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.budget.used
}
