package chaos

import (
	"fmt"
	"io"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// Report is the outcome of a run.
type Report struct {
	Seed    uint64  `json:"seed"`
	Nodes   int     `json:"nodes"`
	Seconds float64 `json:"seconds"`
	history.Verdict
	Recovery *Recovery `json:"recovery,omitempty"`
	Faults   []Fault   `json:"faults"`
	Skipped  []Skipped `json:"skipped,omitempty"`
}

// Recovery is how soon work resumed after the kills of a leader.
type Recovery struct {
	Kills             int            `json:"kills"`
	AcceptanceSeconds summary.Spread `json:"acceptance_seconds"`
	DeliverySeconds   summary.Spread `json:"delivery_seconds"`
}

// Fault is one that was injected.
type Fault struct {
	Kind         string  `json:"kind"`
	Detail       string  `json:"detail"`
	StartSeconds float64 `json:"start_seconds"`
	Seconds      float64 `json:"seconds"`
	HealSeconds  float64 `json:"heal_seconds"`
}

// Skipped is a kind of fault that could not be injected.
type Skipped struct {
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
}

func (r *Report) addRecoveries(recoveries []history.Recovery, limit time.Duration) {
	if len(recoveries) == 0 {
		return
	}
	r.Recovery = &Recovery{
		Kills:             len(recoveries),
		AcceptanceSeconds: summary.Of(recoveries, func(r history.Recovery) float64 { return r.Acceptance.Seconds() }),
		DeliverySeconds:   summary.Of(recoveries, func(r history.Recovery) float64 { return r.Delivery.Seconds() }),
	}
	if limit == 0 {
		return
	}
	prompt := history.Invariant{Name: fmt.Sprintf("work resumes within %s of a leader's kill -9", limit)}
	for _, recovery := range recoveries {
		prompt.Expect(max(recovery.Acceptance, recovery.Delivery) <= limit,
			func() string {
				return fmt.Sprintf("acceptance took %s, delivery %s", recovery.Acceptance, recovery.Delivery)
			})
	}
	r.Invariants = append(r.Invariants, prompt)
}

// WriteText writes the ledger and a table of the invariants.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "seed %d, nodes %d, faults %d, %.0f s\n", r.Seed, r.Nodes, len(r.Faults), r.Seconds)
	fmt.Fprintf(w, "acknowledged %d, lost %d, altered %d, stuck %d, duplicated %d; %d submissions got no 2xx\n",
		r.Acknowledged, r.Lost, r.Altered, r.Stuck, r.Duplicated, r.Unacknowledged)
	if r.Recovery != nil {
		fmt.Fprintf(w, "kills of a leader %d: acceptance resumed in %s s, delivery in %s s\n",
			r.Recovery.Kills, r.Recovery.AcceptanceSeconds.Text(2), r.Recovery.DeliverySeconds.Text(2))
	}
	r.WriteInvariants(w)
	for _, skipped := range r.Skipped {
		fmt.Fprintf(w, "skipped %s: %s\n", skipped.Kind, skipped.Reason)
	}
}
