package partitions

import (
	"fmt"
	"io"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// Report is what a run measured.
type Report struct {
	Config  `json:"config"`
	Results []Result `json:"results"`
}

// Result is the figures of one cluster.
type Result struct {
	Nodes      int  `json:"nodes"`
	Partitions int  `json:"partitions"`
	Idle       Idle `json:"idle"`
	// FirstStart lasts until every partition has its leader and its replicas.
	FirstStart time.Duration `json:"first_start_ns"`
	// Restart and Rebalanced count from the start of a node that was killed.
	Restart    time.Duration `json:"restart_ns"`
	Rebalanced time.Duration `json:"rebalanced_ns"`
	Calls      Calls         `json:"calls"`
	Killed     Failover      `json:"killed,omitzero"`
	Paused     Failover      `json:"paused,omitzero"`
	Busy       Busy          `json:"busy,omitzero"`
}

func (r Result) title() string {
	return fmt.Sprintf("nodes: %d, partitions: %d", r.Nodes, r.Partitions)
}

// Idle is the mean cost of a node with no traffic.
type Idle struct {
	Cores       float64 `json:"cores"`
	RSSBytes    float64 `json:"rss_bytes"`
	Goroutines  float64 `json:"goroutines"`
	Descriptors float64 `json:"descriptors"`
	Sockets     float64 `json:"sockets"`
	StoredBytes float64 `json:"stored_bytes"`
	// WrittenBytesPerSecond counts sockets and files, and DiskBytesPerSecond what reaches the disk.
	WrittenBytesPerSecond float64 `json:"written_bytes_per_second"`
	DiskBytesPerSecond    float64 `json:"disk_bytes_per_second"`
}

// Calls is how long the first of each call to all partitions took.
type Calls struct {
	Status time.Duration `json:"status_ns"`
	List   time.Duration `json:"list_ns"`
	Usage  time.Duration `json:"usage_ns"`
	Backup time.Duration `json:"backup_ns"`
}

// Failover is how long the partitions that a failed node led took to accept an event.
type Failover struct {
	Partitions int           `json:"partitions"`
	Median     time.Duration `json:"median_ns"`
	Slowest    time.Duration `json:"slowest_ns"`
}

func (f Failover) String() string {
	if f.Partitions == 0 {
		return ""
	}
	return seconds(f.Median) + ", " + seconds(f.Slowest)
}

// Busy is the figures while every partition is written to.
type Busy struct {
	AcceptedPerSecond float64 `json:"accepted_per_second"`
	PeakRSSBytes      uint64  `json:"peak_rss_bytes"`
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
func whole(figure float64) string    { return fmt.Sprintf("%.0f", figure) }

var figures = []struct {
	name string
	text func(Result) string
}{
	{"Partitions", func(r Result) string { return fmt.Sprint(r.Partitions) }},
	{"Idle node: % of a core", func(r Result) string { return fmt.Sprintf("%.1f", 100*r.Idle.Cores) }},
	{"Idle node: RSS, MiB", func(r Result) string { return whole(r.Idle.RSSBytes / summary.Mebibyte) }},
	{"Idle node: goroutines", func(r Result) string { return whole(r.Idle.Goroutines) }},
	{"Idle node: descriptors", func(r Result) string { return whole(r.Idle.Descriptors) }},
	{"Idle node: of those, sockets", func(r Result) string { return whole(r.Idle.Sockets) }},
	{"Idle node: data directory, MiB", func(r Result) string { return whole(r.Idle.StoredBytes / summary.Mebibyte) }},
	{"Idle node: bytes a second to sockets and files", func(r Result) string { return whole(r.Idle.WrittenBytesPerSecond) }},
	{"Idle node: bytes a second to disk", func(r Result) string { return whole(r.Idle.DiskBytesPerSecond) }},
	{"First start, s", func(r Result) string { return seconds(r.FirstStart) }},
	{"Restart until ready, s", func(r Result) string { return seconds(r.Restart) }},
	{"Restart until balanced, s", func(r Result) string { return seconds(r.Rebalanced) }},
	{"Cluster status, s", func(r Result) string { return seconds(r.Calls.Status) }},
	{"List events, s", func(r Result) string { return seconds(r.Calls.List) }},
	{"Usage, s", func(r Result) string { return seconds(r.Calls.Usage) }},
	{"Backup, s", func(r Result) string { return seconds(r.Calls.Backup) }},
	{"Failover after kill -9: median, slowest, s", func(r Result) string { return r.Killed.String() }},
	{"Failover after a pause: median, slowest, s", func(r Result) string { return r.Paused.String() }},
	{"All busy: accepted a second", func(r Result) string { return whole(r.Busy.AcceptedPerSecond) }},
	{"All busy: peak RSS, MiB", func(r Result) string { return whole(float64(r.Busy.PeakRSSBytes) / summary.Mebibyte) }},
}

// WriteText prints a column for each cluster.
func (r *Report) WriteText(w io.Writer) {
	header := []string{"Nodes"}
	for _, result := range r.Results {
		header = append(header, fmt.Sprint(result.Nodes))
	}
	var rows [][]string
	for _, figure := range figures {
		row := []string{figure.name}
		for _, result := range r.Results {
			row = append(row, figure.text(result))
		}
		rows = append(rows, row)
	}
	summary.WriteTable(w, header, rows)
}
