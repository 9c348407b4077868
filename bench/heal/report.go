package heal

import (
	"fmt"
	"io"
	"strings"

	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// Report is the outcome of a run. A phase that did not run, or did not end, is nil.
type Report struct {
	Config Config `json:"config"`
	Seed   uint64 `json:"seed"`
	// PeakPerSecond is 0 if --rate was given.
	PeakPerSecond    float64        `json:"peak_per_second,omitempty"`
	OfferedPerSecond float64        `json:"offered_per_second"`
	Upgrade          *Rolling       `json:"upgrade,omitempty"`
	Stages           []*Stage       `json:"stages,omitempty"`
	Endings          []Ending       `json:"endings"`
	Checks           summary.Checks `json:"checks"`
}

// Stage has the phases at one size of store.
type Stage struct {
	Size string `json:"size"`
	// StoreBytes is what the smallest node had on disk before the first phase.
	StoreBytes uint64        `json:"store_bytes"`
	Wipe       *Wipe         `json:"wipe,omitempty"`
	Away       *Away         `json:"away,omitempty"`
	WipeKill   *Interruption `json:"wipe_kill,omitempty"`
	AwayKill   *Interruption `json:"away_kill,omitempty"`
	Restart    *Rolling      `json:"restart,omitempty"`
}

// Ending is the state of a cluster after its last phase.
type Ending struct {
	After string `json:"after"`
	trial.Tally
	UnequalGroups int `json:"unequal_groups"`
	// Side is the verdict on the traffic of batches and spread channels.
	Side history.Verdict `json:"batches_and_spread"`
}

// WriteText writes what each phase measured, and a table of the targets.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "seed %d; %.0f events of 1 KiB offered a second", r.Seed, r.OfferedPerSecond)
	if r.PeakPerSecond > 0 {
		fmt.Fprintf(w, ", of a peak of %.0f", r.PeakPerSecond)
	}
	fmt.Fprintln(w)
	writePhase(w, phaseUpgrade, r.Upgrade)
	for _, stage := range r.Stages {
		fmt.Fprintf(w, "at %s, with %.0f MiB on disk:\n", stage.Size, mebibytes(stage.StoreBytes))
		writePhase(w, phaseWipe, stage.Wipe)
		writePhase(w, phaseAway, stage.Away)
		writePhase(w, phaseWipeKill, stage.WipeKill)
		writePhase(w, phaseAwayKill, stage.AwayKill)
		writePhase(w, phaseRestart, stage.Restart)
	}
	for _, e := range r.Endings {
		fmt.Fprintf(w, "after %s: acknowledged %d, lost %d, altered %d, duplicated %d\n", e.After, e.Acknowledged, e.Lost, e.Altered, e.Duplicated)
		fmt.Fprintf(w, "and in batches and on spread channels: acknowledged %d, duplicated %d\n", e.Side.Acknowledged, e.Side.Duplicated)
		e.Side.WriteInvariants(w)
	}
	r.Checks.WriteText(w)
}

func writePhase[Phase fmt.Stringer](w io.Writer, name string, phase *Phase) {
	if phase != nil {
		fmt.Fprintf(w, "%s: %s\n", name, *phase)
	}
}

func mebibytes[Bytes uint64 | float64](bytes Bytes) float64 { return float64(bytes) / summary.Mebibyte }

func (a Away) String() string {
	return fmt.Sprintf("missed %.1f MiB in %.0f s; received %.1f MiB, of which %.1f were live; caught up in %.1f s\n%s", mebibytes(a.MissedBytes),
		a.AwaySeconds, mebibytes(a.ReceivedBytes), mebibytes(a.LiveBytes), a.During.Seconds, compare(a.Before, a.During))
}

func (c Copy) String() string {
	return fmt.Sprintf("%.0f MiB in %.1f s (%.0f MiB/s)", mebibytes(c.Bytes), c.Seconds, mebibytes(c.bytesPerSecond()))
}

func (w Wipe) String() string {
	return fmt.Sprintf("refilled %s; a plain copy moved %s; peak RSS %.0f MiB, and %.0f on a peer\n%s",
		w.Refill, w.PlainCopy, mebibytes(w.NodeRSSBytes), mebibytes(w.PeerRSSBytes), compare(w.Before, w.During))
}

func (i Interruption) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s was killed; caught up in %.1f s\n", i.Killed, i.During.Seconds)
	for number, p := range i.Partitions {
		fmt.Fprintf(&text, "  partition %d: lost its leader %t, a majority held the data %t, accepted again in %.2f s\n",
			number, p.LostLeader, p.MajorityHadData, p.Seconds)
	}
	return text.String() + compare(i.Before, i.During)
}

func (r Rolling) String() string {
	return fmt.Sprintf("%d requests in %.1f s\n%s", r.During.Requests, r.During.Seconds, compare(r.Before, r.During))
}

func compare(before, during Window) string {
	text := fmt.Sprintf("  before and during: %.0f and %.0f accepted a second, p99 %.1f and %.1f ms, %d and %d failed",
		before.AcceptedPerSecond, during.AcceptedPerSecond, before.Latency.P99, during.Latency.P99, before.Failed, during.Failed)
	if during.Failed > 0 {
		text += "; the first: " + during.FirstProblem
	}
	return text
}
