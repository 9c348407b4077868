package retention

import (
	"fmt"
	"io"
	"strings"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// The last third of a run is level with the middle one within these ratios.
// Disk use that grew steadily from the start would give 1.67.
const (
	mostDiskRatio  = 1.15
	leastRateRatio = 0.9
)

// Sample is the first node's disk use at one time, and the deliveries a second since the last sample.
type Sample struct {
	Seconds   float64 `json:"seconds"`
	DiskMB    float64 `json:"disk_mb"`
	PerSecond float64 `json:"delivered_per_second"`
}

// Third sums up a third of the samples.
type Third struct {
	MeanDiskMB float64 `json:"mean_disk_mb"`
	PeakDiskMB float64 `json:"peak_disk_mb"`
	PerSecond  float64 `json:"delivered_per_second"`
}

// Report is what a run measured.
type Report struct {
	Config  `json:"config"`
	Load    trial.Result `json:"load"`
	Thirds  [3]Third     `json:"thirds"`
	Samples []Sample     `json:"samples"`
}

func (r *Report) summarize() {
	each := len(r.Samples) / len(r.Thirds)
	for i := range r.Thirds {
		third, began := &r.Thirds[i], r.secondsBefore(i*each)
		for n := i * each; n < (i+1)*each; n++ {
			sample := r.Samples[n]
			third.MeanDiskMB += sample.DiskMB / float64(each)
			third.PeakDiskMB = max(third.PeakDiskMB, sample.DiskMB)
			third.PerSecond += sample.PerSecond * (sample.Seconds - r.secondsBefore(n))
		}
		third.PerSecond /= r.secondsBefore((i+1)*each) - began
	}
}

func (r *Report) secondsBefore(sample int) float64 {
	if sample == 0 {
		return 0
	}
	return r.Samples[sample-1].Seconds
}

func (r *Report) ratios() (disk, rate float64) {
	middle, last := r.Thirds[1], r.Thirds[2]
	return last.MeanDiskMB / middle.MeanDiskMB, last.PerSecond / middle.PerSecond
}

func (r *Report) fault() error {
	if disk, rate := r.ratios(); disk > mostDiskRatio || rate < leastRateRatio {
		return fmt.Errorf("the run did not level off: from its middle third to its last, disk use changed %.2f times and throughput %.2f times", disk, rate)
	}
	return nil
}

func (r *Report) title() string {
	return fmt.Sprintf("%d-byte events, payloads kept %s, history %s, nodes: %d", r.Size, r.PayloadRetention, r.HistoryRetention, r.Nodes)
}

// WriteText prints the figures beside their targets.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%s\n%d events (%.0f MB of bodies) in %s; %d refused\n\n",
		r.title(), r.Load.Acknowledged, float64(r.Load.Acknowledged)*float64(r.Size)/1e6, r.Duration, r.Load.Refused)
	var rows [][]string
	for i, name := range []string{"first", "middle", "last"} {
		third := r.Thirds[i]
		rows = append(rows, []string{name, fmt.Sprintf("%.0f", third.MeanDiskMB), fmt.Sprintf("%.0f", third.PeakDiskMB), fmt.Sprintf("%.0f", third.PerSecond)})
	}
	summary.WriteTable(w, []string{"Third", "Mean disk (MB)", "Peak disk (MB)", "Delivered a second"}, rows)
	disk, rate := r.ratios()
	fmt.Fprintf(w, "\nLast third over middle third: disk %.2f (target: at most %.2f), throughput %.2f (target: at least %.2f)\nPlot: %s\n",
		disk, mostDiskRatio, rate, leastRateRatio, r.Plot)
}

// The plot's measures, in pixels.
const (
	plotWidth, plotHeight   = 720, 460
	panelLeft               = 64
	panelWidth, panelHeight = 624, 150
	gridLines               = 4
)

func (r *Report) svg() string {
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`+"\n", plotWidth, plotHeight)
	fmt.Fprintf(&b, `<rect width="100%%" height="100%%" fill="white"/><text x="%d" y="22" font-size="14">%s</text>`+"\n", panelLeft, r.title())
	r.panel(&b, 60, "Disk use of one node (MB)", "#1f6feb", func(s Sample) float64 { return s.DiskMB })
	r.panel(&b, 270, "Deliveries a second", "#1a7f37", func(s Sample) float64 { return s.PerSecond })
	return b.String() + "</svg>\n"
}

func (r *Report) panel(b *strings.Builder, top int, label, color string, figure func(Sample) float64) {
	step := 1.0 // 1, 2 or 5 times a power of ten, so that the labels are round.
	factors, n := [...]float64{2, 2.5, 2}, 0
	for _, sample := range r.Samples {
		for ; figure(sample) > step*gridLines; n++ {
			step *= factors[n%len(factors)]
		}
	}
	bottom := top + panelHeight
	fmt.Fprintf(b, `<text x="%d" y="%d" fill="%s">%s</text>`+"\n", panelLeft, top-10, color, label)
	for n := range gridLines + 1 {
		y, x := bottom-n*panelHeight/gridLines, panelLeft+n*panelWidth/gridLines
		fmt.Fprintf(b, `<path d="M%d %dh%d" stroke="#ddd"/><text x="%d" y="%d" text-anchor="end">%.0f</text>`, panelLeft, y, panelWidth, panelLeft-6, y+4, step*float64(n))
		fmt.Fprintf(b, `<text x="%d" y="%d" text-anchor="middle">%.3g min</text>`+"\n", x, bottom+18, r.Duration.Minutes()*float64(n)/gridLines)
	}
	fmt.Fprintf(b, `<polyline fill="none" stroke="%s" stroke-width="1.5" points="`, color)
	for _, sample := range r.Samples {
		fmt.Fprintf(b, "%.1f,%.1f ", panelLeft+panelWidth*sample.Seconds/r.Duration.Seconds(), float64(bottom)-panelHeight*figure(sample)/(step*gridLines))
	}
	b.WriteString("\"/>\n")
}
