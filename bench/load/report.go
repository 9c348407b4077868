package load

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// Report is the outcome of a comparison.
type Report struct {
	Seed                 uint64  `json:"seed"`
	Gateway              string  `json:"gateway"`
	CPUs                 int     `json:"cpus"`
	Connections          int     `json:"connections"`
	Rate                 float64 `json:"offered_per_second"`
	DurationSeconds      float64 `json:"duration_seconds"`
	Nodes                int     `json:"nodes"`
	Batch                int     `json:"batch"`
	Channels             int     `json:"channels"`
	FanOut               int     `json:"fan_out"`
	IdleEndpoints        int     `json:"idle_endpoints"`
	LargeEvery           int     `json:"large_every"`
	HTTPS                bool    `json:"https"`
	PayloadDir           string  `json:"payloads,omitempty"`
	Partitions           int     `json:"partitions,omitempty"`
	DeliveryBatch        int     `json:"delivery_batch"`
	Keyed                bool    `json:"keyed"`
	Verified             bool    `json:"verified"`
	InboundTLS           bool    `json:"inbound_tls"`
	Spread               bool    `json:"spread"`
	ReceiverDelaySeconds float64 `json:"receiver_delay_seconds"`
	FailShare            float64 `json:"fail_share"`
	NoRelay              bool    `json:"no_relay"`
	Idle                 *Idle   `json:"idle,omitempty"`
	Sizes                []Size  `json:"sizes"`
}

// Idle describes one empty node with no load.
type Idle struct {
	ReadySeconds summary.Spread `json:"ready_seconds"`
	RSSMebibytes summary.Spread `json:"rss_mebibytes"`
}

// Size has the rounds at one body size.
type Size struct {
	Bytes int `json:"bytes"`
	// Ratio is the gateway's delivered rate over the relay's in the same round.
	Ratio              summary.Spread `json:"ratio_to_relay"`
	DeliveredPerSecond summary.Spread `json:"delivered_per_second"`
	Rounds             []Round        `json:"rounds"`
}

// Round is one trial of each side.
type Round struct {
	Relay   Outcome `json:"relay"`
	Gateway Outcome `json:"gateway"`
}

// Outcome is one side's trial.
type Outcome struct {
	trial.Result
	Disk
	// Allocations is the number of objects that the nodes allocated for each acknowledged event.
	Allocations float64 `json:"allocations_per_event,omitempty"`
	// Elections counts the Raft terms that began under load.
	Elections int64 `json:"elections"`
}

// Line gives the main figures on one line.
func (o Outcome) Line() string {
	line := o.Result.Line()
	if len(o.CPUByProcess) > 1 {
		line += fmt.Sprintf("; CPU by process %.0f", o.CPUByProcess)
	}
	if o.WrittenBytes > 0 {
		line += fmt.Sprintf("; for an event, %.0f bytes written (%.0f at the device), %.0f stored, %.1f allocations",
			o.WrittenBytes, o.DeviceBytes, o.StoredBytes, o.Allocations)
	}
	return line
}

// eventsPerBatch is the mean size of the delivered batches, or 0 if there were none.
func (o Outcome) eventsPerBatch(fanOut int) float64 {
	return summary.Ratio(float64(o.Acknowledged*int64(fanOut)+o.FailedAttempts), float64(o.Batches))
}

func newReport(seed uint64, c Config) *Report {
	return &Report{
		Seed: seed, Gateway: c.gatewayName(), CPUs: runtime.NumCPU(), Connections: c.Connections, Rate: c.Rate,
		DurationSeconds: c.Duration.Seconds(), Nodes: c.Nodes, Batch: c.Batch, Channels: c.Channels, FanOut: c.FanOut,
		IdleEndpoints: c.IdleEndpoints, LargeEvery: c.LargeEvery, HTTPS: c.HTTPS, PayloadDir: c.PayloadDir, Partitions: c.Partitions,
		DeliveryBatch: c.DeliveryBatch, Keyed: c.Keyed, Verified: c.Verified, InboundTLS: c.InboundTLS, Spread: c.Spread,
		ReceiverDelaySeconds: c.ReceiverDelay.Seconds(), FailShare: c.FailShare, NoRelay: c.NoRelay,
	}
}

func newIdle(starts []idleStart) *Idle {
	return &Idle{
		ReadySeconds: summary.Of(starts, func(s idleStart) float64 { return s.ready.Seconds() }),
		RSSMebibytes: summary.Of(starts, func(s idleStart) float64 { return float64(s.rssBytes) / summary.Mebibyte }),
	}
}

func (r *Report) add(bytes int, rounds []Round) {
	if len(rounds) == 0 {
		return
	}
	r.Sizes = append(r.Sizes, Size{
		Bytes: bytes, Rounds: rounds, Ratio: summary.Of(rounds, Round.ratio),
		DeliveredPerSecond: summary.Of(rounds, func(r Round) float64 { return r.Gateway.DeliveredPerSecond }),
	})
}

func (r Round) ratio() float64 {
	return summary.Ratio(r.Gateway.DeliveredPerSecond, r.Relay.DeliveredPerSecond)
}

// WriteText writes a table for each size.
func (r *Report) WriteText(w io.Writer) {
	loop := "closed loop"
	if r.Rate > 0 {
		loop = fmt.Sprintf("open loop at %g a second", r.Rate)
	}
	fmt.Fprintf(w, "%d CPUs, %d connections, %s, %g s a round, seed %d\n", r.CPUs, r.Connections, loop, r.DurationSeconds, r.Seed)
	fmt.Fprintln(w, "Figures are medians of the rounds (least to most); counts are sums.")
	for _, size := range r.Sizes {
		header, rows := []string{fmt.Sprintf("%d bytes, rounds: %d", size.Bytes, len(size.Rounds)), "relay", r.Gateway}, size.rows(r.FanOut)
		if r.NoRelay {
			header, rows = slices.Delete(header, 1, 2), slices.DeleteFunc(rows, func(row []string) bool { return row[0] == ratioRow })
			for i, row := range rows {
				rows[i] = slices.Delete(row, 1, 2)
			}
		}
		summary.WriteTable(w, header, rows)
	}
	if r.Idle != nil {
		fmt.Fprintf(w, "One empty node: ready in %s s, idle RSS %s MiB\n", r.Idle.ReadySeconds.Text(2), r.Idle.RSSMebibytes.Text(0))
	}
}

const ratioRow = "ratio to the relay"

func (s Size) rows(fanOut int) [][]string {
	return [][]string{
		s.figure("accepted a second", 0, func(o Outcome) float64 { return o.AcceptedPerSecond }),
		s.figure("delivered a second", 0, func(o Outcome) float64 { return o.DeliveredPerSecond }),
		{ratioRow, "", s.Ratio.Text(2)},
		s.figure("accept p50, ms", 2, func(o Outcome) float64 { return o.AcceptLatency.P50 }),
		s.figure("accept p99, ms", 2, func(o Outcome) float64 { return o.AcceptLatency.P99 }),
		s.figure("accept p99.9, ms", 2, func(o Outcome) float64 { return o.AcceptLatency.P999 }),
		s.figure("end to end p50, ms", 2, func(o Outcome) float64 { return o.EndToEndLatency.P50 }),
		s.figure("end to end p99, ms", 2, func(o Outcome) float64 { return o.EndToEndLatency.P99 }),
		s.figure("end to end p99.9, ms", 2, func(o Outcome) float64 { return o.EndToEndLatency.P999 }),
		s.figure("CPU per delivery, µs", 1, func(o Outcome) float64 { return o.CPUMicroseconds }),
		s.figure("the same in bench, µs", 1, func(o Outcome) float64 { return o.OwnCPUMicroseconds }),
		s.figure("CPUs busy, %", 0, func(o Outcome) float64 { return 100 * o.Busy }),
		s.figure("allocations per event", 1, func(o Outcome) float64 { return o.Allocations }),
		s.figure("written per event, bytes", 0, func(o Outcome) float64 { return o.WrittenBytes }),
		s.figure("the same at the device", 0, func(o Outcome) float64 { return o.DeviceBytes }),
		s.figure("stored per event, bytes", 0, func(o Outcome) float64 { return o.StoredBytes }),
		s.figure("log at the end, MiB", 0, func(o Outcome) float64 { return float64(o.LogBytes) / summary.Mebibyte }),
		s.figure("events per delivered batch", 1, func(o Outcome) float64 { return o.eventsPerBatch(fanOut) }),
		s.figure("peak RSS, MiB", 0, func(o Outcome) float64 { return float64(o.PeakRSSBytes) / summary.Mebibyte }),
		s.figure("drain, s", 1, func(o Outcome) float64 { return o.DrainSeconds }),
		s.count("acknowledged", func(o Outcome) int64 { return o.Acknowledged }),
		s.count("refused (429, 503)", func(o Outcome) int64 { return o.Refused }),
		s.count("failed", func(o Outcome) int64 { return o.Failed }),
		s.count("unsent", func(o Outcome) int64 { return o.Unsent }),
		s.count("lost", func(o Outcome) int64 { return o.Lost }),
		s.count("altered", func(o Outcome) int64 { return o.Altered }),
		s.count("duplicated", func(o Outcome) int64 { return o.Duplicated }),
		s.count("elections", func(o Outcome) int64 { return o.Elections }),
	}
}

func (s Size) figure(name string, decimals int, of func(Outcome) float64) []string {
	return []string{
		name,
		summary.Of(s.Rounds, func(r Round) float64 { return of(r.Relay) }).Text(decimals),
		summary.Of(s.Rounds, func(r Round) float64 { return of(r.Gateway) }).Text(decimals),
	}
}

func (s Size) count(name string, of func(Outcome) int64) []string {
	var relay, gateway int64
	for _, round := range s.Rounds {
		relay += of(round.Relay)
		gateway += of(round.Gateway)
	}
	return []string{name, strconv.FormatInt(relay, 10), strconv.FormatInt(gateway, 10)}
}
