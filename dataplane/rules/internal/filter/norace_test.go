//go:build !race

package filter

// mostAllocated bounds all that a runaway filter allocates, garbage included.
const mostAllocated = 64 << 20
