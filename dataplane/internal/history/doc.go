// Package history is the read side of the partitions: events, deliveries, jobs
// and endpoint statistics.
//
// A filter of the API compiles to a selection (filter.go). A [View] scans one
// partition for it: a plan names the stored lists that hold every match, a walk
// merges them by id within a budget, and each record is then held against the
// whole selection. So a plan can be wider than the selection, and never decides
// what matches. A scan that stops early returns the last id that it examined,
// which is all the state that the next one needs.
//
// [Local] answers on a partition's leader. [Client] asks from any node, merges
// the answers, and turns records into the API's messages.
package history
