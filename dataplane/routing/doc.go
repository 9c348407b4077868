// Package routing holds the configuration that the data plane acts on:
// projects, keys, channels and endpoints, compiled from their API messages
// into immutable objects and kept in a [Table].
//
// The Check functions run the same compilation for the control plane, so what
// can be saved is what can be run. The package is not for use outside
// Hookwheel.
package routing
