package monitor

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookwheel/hookwheel/raftlog"
)

// disk reports on the file system of the data directory.
type disk struct {
	host *raftlog.Host
	dir  string

	size, available, low *prometheus.Desc
}

func newDisk(host *raftlog.Host, dir string) *disk {
	return &disk{
		host:      host,
		dir:       dir,
		size:      prometheus.NewDesc("hookwheel_disk_size_bytes", "The size of the data directory's file system.", nil, nil),
		available: prometheus.NewDesc("hookwheel_disk_available_bytes", "The space that is left on it.", nil, nil),
		low:       prometheus.NewDesc("hookwheel_disk_low", "Whether events are refused because the disk is nearly full or failing.", nil, nil),
	}
}

// Describe implements prometheus.Collector.
func (d *disk) Describe(out chan<- *prometheus.Desc) {
	out <- d.size
	out <- d.available
	out <- d.low
}

// Collect implements prometheus.Collector.
func (d *disk) Collect(out chan<- prometheus.Metric) {
	out <- gauge(d.low, oneIf(d.host.DiskLow()))
	usage, err := vfs.Default.GetDiskUsage(d.dir)
	if err != nil {
		out <- prometheus.NewInvalidMetric(d.size, err)
		return
	}
	out <- gauge(d.size, float64(usage.TotalBytes))
	out <- gauge(d.available, float64(usage.AvailBytes))
}
