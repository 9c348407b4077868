package monitor

import (
	"github.com/cockroachdb/pebble/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookwheel/hookwheel/raftlog"
)

// collectGroup reports on a Raft group, if the node has a replica of it.
func (c collector) collectGroup(out chan<- prometheus.Metric, id raftlog.GroupID, groupName string) {
	labels := prometheus.Labels{"group": groupName}
	gauge := func(name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	counter := func(name, help string, value uint64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.CounterValue, float64(value))
	}
	group := c.Host.Group(id)
	if _, damaged := c.Host.DamageTo(id); damaged || group != nil {
		gauge("hookwheel_raft_damaged", "Whether this replica is damaged, and waits to be repaired from its peers.", oneIf(damaged))
	}
	if group == nil {
		return
	}
	counters := group.Counters()
	gauge("hookwheel_raft_load", "The recent work in a second by which leaders are spread: one for each command, and one for each 4 KiB.", group.Load())
	counter("hookwheel_raft_applied_bytes_total", "The size of the log entries that this replica has applied.", counters.AppliedBytes)
	counter("hookwheel_raft_received_bytes_total", "The size of the log entries and copies that this replica has received.", counters.ReceivedBytes)
	counter("hookwheel_raft_copies_started_total", "How often this replica has begun to copy another from nothing.", counters.Copies)
	var progress raftlog.CopyProgress
	if latest, underWay := group.Copy(); underWay {
		progress = latest
	}
	gauge("hookwheel_raft_copy_done_bytes", "While this replica is being filled, how much it has.", float64(progress.DoneBytes))
	gauge("hookwheel_raft_copy_size_bytes", "While this replica is being filled, how much its source has.", float64(progress.TotalBytes))
	gauge("hookwheel_raft_copy_remaining_seconds", "While this replica is being filled, how long the rest will take.", progress.Left.Seconds())
	status := group.Status()
	gauge("hookwheel_raft_is_leader", "Whether this replica leads.", oneIf(status.Role == raftlog.Leader))
	gauge("hookwheel_raft_has_leader", "Whether this replica knows of a leader.", oneIf(status.Leader != ""))
	gauge("hookwheel_raft_term", "The current term, which each election raises.", float64(status.Term))
	gauge("hookwheel_raft_commit_index", "The last log entry that this replica knows to be committed.", float64(status.Commit))
	gauge("hookwheel_raft_applied_index", "The last log entry that this replica has applied.", float64(status.Applied))
	voters, slowest := 0, status.LastIndex
	for _, member := range status.Members {
		if member.Voter {
			voters, slowest = voters+1, min(slowest, member.Match)
		}
	}
	gauge("hookwheel_raft_voters", "How many replicas vote.", float64(voters))
	if status.Role == raftlog.Leader {
		gauge("hookwheel_raft_follower_lag_entries", "On a leader, how many log entries its slowest voter lacks.", float64(status.LastIndex-slowest))
	}
	var size uint64
	// A replica that is stopping, or installing a copy, has no store to measure.
	if group.View(func(state pebble.Reader) error {
		size = state.(*pebble.DB).Metrics().DiskSpaceUsage()
		return nil
	}) == nil {
		gauge("hookwheel_store_size_bytes", "The disk space that this replica's store takes, without its log.", float64(size))
	}
}
