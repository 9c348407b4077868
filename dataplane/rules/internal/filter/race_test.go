//go:build race

package filter

// The race detector makes more values escape to the heap, and empties pools.
const mostAllocated = 128 << 20
