//go:build !race

package rules

// mostAllocated bounds all that a runaway filter allocates, garbage included.
const mostAllocated = 64 << 20
