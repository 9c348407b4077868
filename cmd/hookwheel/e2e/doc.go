// Package e2e tests the hookwheel binary from outside, as its users meet it:
// real processes, command lines, signals and sockets, all on loopback. It has
// only tests.
package e2e
