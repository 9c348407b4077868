package monitor

import (
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

// groups reports on the Raft groups that the node has a replica of.
type groups struct {
	host  *raftlog.Host
	table *routing.Table

	isLeader, hasLeader, term, commit, applied, voters, lag, store                    *prometheus.Desc
	load, appliedBytes, receivedBytes, copies, copyDone, copyTotal, copyLeft, damaged *prometheus.Desc
}

func newGroups(host *raftlog.Host, table *routing.Table) *groups {
	byGroup := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"group"}, nil)
	}
	return &groups{
		host:      host,
		table:     table,
		isLeader:  byGroup("hookwheel_raft_is_leader", "Whether this replica leads."),
		hasLeader: byGroup("hookwheel_raft_has_leader", "Whether this replica knows of a leader."),
		term:      byGroup("hookwheel_raft_term", "The current term, which each election raises."),
		commit:    byGroup("hookwheel_raft_commit_index", "The last log entry that this replica knows to be committed."),
		applied:   byGroup("hookwheel_raft_applied_index", "The last log entry that this replica has applied."),
		voters:    byGroup("hookwheel_raft_voters", "How many replicas vote."),
		lag:       byGroup("hookwheel_raft_follower_lag_entries", "On a leader, how many log entries its slowest voter lacks."),
		store:     byGroup("hookwheel_store_size_bytes", "The disk space that this replica's store takes, without its log."),

		load:          byGroup("hookwheel_raft_load", "The recent work in a second by which leaders are spread: one for each command, and one for each 4 KiB."),
		appliedBytes:  byGroup("hookwheel_raft_applied_bytes_total", "The size of the log entries that this replica has applied."),
		receivedBytes: byGroup("hookwheel_raft_received_bytes_total", "The size of the log entries and copies that this replica has received."),
		copies:        byGroup("hookwheel_raft_copies_started_total", "How often this replica has begun to copy another from nothing."),
		copyDone:      byGroup("hookwheel_raft_copy_done_bytes", "While this replica is being filled, how much it has."),
		copyTotal:     byGroup("hookwheel_raft_copy_size_bytes", "While this replica is being filled, how much its source has."),
		copyLeft:      byGroup("hookwheel_raft_copy_remaining_seconds", "While this replica is being filled, how long the rest will take."),
		damaged:       byGroup("hookwheel_raft_damaged", "Whether this replica is damaged, and waits to be repaired from its peers."),
	}
}

// Describe implements prometheus.Collector.
func (g *groups) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		g.isLeader, g.hasLeader, g.term, g.commit, g.applied, g.voters, g.lag, g.store,
		g.load, g.appliedBytes, g.receivedBytes, g.copies, g.copyDone, g.copyTotal, g.copyLeft, g.damaged,
	} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (g *groups) Collect(out chan<- prometheus.Metric) {
	g.collect(out, catalog.Group, "catalog")
	for number := range g.table.Partitions() {
		g.collect(out, dataplane.GroupOf(number), "partition-"+strconv.Itoa(number))
	}
}

func (g *groups) collect(out chan<- prometheus.Metric, id raftlog.GroupID, name string) {
	group := g.host.Group(id)
	if _, damaged := g.host.DamageTo(id); damaged || group != nil {
		out <- gauge(g.damaged, oneIf(damaged), name)
	}
	if group == nil {
		return
	}
	counters := group.Counters()
	out <- gauge(g.load, group.Load(), name)
	out <- counter(g.appliedBytes, counters.AppliedBytes, name)
	out <- counter(g.receivedBytes, counters.ReceivedBytes, name)
	out <- counter(g.copies, counters.Copies, name)
	var progress raftlog.CopyProgress
	if latest, underWay := group.Copy(); underWay {
		progress = latest
	}
	out <- gauge(g.copyDone, float64(progress.DoneBytes), name)
	out <- gauge(g.copyTotal, float64(progress.TotalBytes), name)
	out <- gauge(g.copyLeft, progress.Left.Seconds(), name)
	status := group.Status()
	out <- gauge(g.isLeader, oneIf(status.Role == raftlog.Leader), name)
	out <- gauge(g.hasLeader, oneIf(status.Leader != ""), name)
	out <- gauge(g.term, float64(status.Term), name)
	out <- gauge(g.commit, float64(status.Commit), name)
	out <- gauge(g.applied, float64(status.Applied), name)
	voters, slowest := 0, status.LastIndex
	for _, member := range status.Members {
		if member.Voter {
			voters, slowest = voters+1, min(slowest, member.Match)
		}
	}
	out <- gauge(g.voters, float64(voters), name)
	if status.Role == raftlog.Leader {
		out <- gauge(g.lag, float64(status.LastIndex-slowest), name)
	}
	var size uint64
	// A replica that is stopping, or installing a copy, has no store to measure.
	if group.View(func(state pebble.Reader) error {
		size = state.(*pebble.DB).Metrics().DiskSpaceUsage()
		return nil
	}) == nil {
		out <- gauge(g.store, float64(size), name)
	}
}
