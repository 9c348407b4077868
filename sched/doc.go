// Package sched decides when work may start: a hierarchical timing wheel, retry policies, each
// recipient's gate, and the fair shares in which owners get whatever a node has only so much of.
//
// It has no I/O, goroutine or clock; callers pass the time in. Only
// [RetryPolicy], which is immutable, is safe for concurrent use. The package
// is not for use outside Hookwheel.
package sched
