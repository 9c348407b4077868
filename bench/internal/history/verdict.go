package history

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// Records is what Hookwheel's API says once the run has drained.
type Records struct {
	// Pending has the events with work still to do.
	Pending map[ID]bool
	// RacingKeys has the idempotency key of every stored event of the streams that race.
	RacingKeys []string
	// Primaries and Backups are all the deliveries of those two endpoints.
	Primaries, Backups []Delivery
	Groups             []Group
}

// Delivery is a stored delivery.
type Delivery struct {
	ID, Event, FailoverOf ID
	Dead                  bool
}

// Group has the hash of each replica of one Raft group, by node; empty where
// there was none to be had.
type Group struct {
	Name   string
	Hashes map[string]string
}

// Equal reports whether every replica has a hash, and all have the same.
func (g Group) Equal() bool {
	distinct := map[string]bool{}
	for _, hash := range g.Hashes {
		distinct[hash] = true
	}
	return len(distinct) == 1 && !distinct[""]
}

// Rules are the settings that a history is checked against.
type Rules struct {
	// Streams are those that were sent.
	Streams        []Stream
	MinEvents      int
	Replicas       int
	MaxConcurrency int
	RatePerSecond  float64
	// Timeout bounds how long after its start an attempt can arrive.
	Timeout time.Duration
}

// The invariants that Check reports on.
const (
	NothingLost     = "acknowledged events arrive (lost)"
	NothingAltered  = "bodies arrive unchanged, at their own endpoint (altered)"
	NothingStuck    = "nothing stays pending (stuck)"
	SameIDs         = "repeats carry the same event and delivery ids"
	OneEventPerKey  = "racing submissions of one key store one event"
	OneFailover     = "a failover is made exactly once"
	InOrder         = "FIFO order holds"
	PauseKept       = "a paused endpoint gets nothing"
	ConcurrencyKept = "the concurrency limit holds"
	RateKept        = "the rate limit holds"
	OnlyUnavailable = "a valid event is refused only with 503"
	MinoritySilent  = "a minority never acknowledges"
	GracefulRestart = "a rolling restart fails no request"
	EqualReplicas   = "replicas end with equal hashes"
	BatchesUsed     = "batches were sent, and failed in part"
	SpreadUsed      = "a spread channel uses several partitions"
	EnoughTraffic   = "there was enough traffic"
)

// Invariant is the outcome of one check.
type Invariant struct {
	Name string `json:"name"`
	// Checked counts the cases that could have broken it.
	Checked    int      `json:"checked"`
	Violations int      `json:"violations"`
	Examples   []string `json:"examples,omitempty"`
}

// Expect counts one case, and a violation unless ok is true.
func (i *Invariant) Expect(ok bool, describe func() string) {
	const maxExamples = 3
	i.Checked++
	if ok {
		return
	}
	if i.Violations++; len(i.Examples) < maxExamples {
		i.Examples = append(i.Examples, describe())
	}
}

// Verdict is the ledger of a run.
type Verdict struct {
	// Acknowledged counts events; Lost, Altered and Duplicated count deliveries;
	// Stuck counts events again.
	Acknowledged int `json:"acknowledged"`
	Lost         int `json:"lost"`
	Altered      int `json:"altered"`
	Stuck        int `json:"stuck"`
	Duplicated   int `json:"duplicated"`
	// Unacknowledged counts the submissions that got no 2xx.
	Unacknowledged int         `json:"unacknowledged"`
	Invariants     []Invariant `json:"invariants"`
}

// Check tests a history and the API's records against every invariant.
func Check(h History, records Records, rules Rules) Verdict {
	x := newIndex(h)
	lost, altered, stuck := x.lost(records), x.altered(), x.stuck(records)
	verdict := Verdict{Lost: lost.Violations, Altered: altered.Violations, Stuck: stuck.Violations, Duplicated: x.duplicated}
	for _, event := range x.events {
		if event.acknowledged {
			verdict.Acknowledged++
		}
	}
	for _, submission := range h.Submissions {
		if !submission.Acknowledged() {
			verdict.Unacknowledged++
		}
	}
	verdict.Invariants = []Invariant{
		lost, altered, stuck, x.sameIDs(), x.oneEventPerKey(records), x.oneFailover(records),
		x.inOrder(), x.pauseKept(), x.concurrency(rules), x.rate(rules),
		x.onlyUnavailable(), x.minoritySilent(), x.graceful(), equalReplicas(records, rules),
		x.batchesUsed(rules), x.spreadUsed(rules), x.enoughTraffic(rules),
	}
	return verdict
}

func (x *index) stuck(records Records) Invariant {
	result := Invariant{Name: NothingStuck}
	for id := range records.Pending {
		result.Expect(false, func() string { return fmt.Sprintf("%s is still pending", id) })
	}
	result.Checked = len(x.events)
	return result
}

func equalReplicas(records Records, rules Rules) Invariant {
	result := Invariant{Name: EqualReplicas}
	if len(records.Groups) == 0 {
		result.Expect(false, func() string { return "the cluster listed no groups" })
	}
	for _, group := range records.Groups {
		result.Expect(len(group.Hashes) >= rules.Replicas && group.Equal(),
			func() string { return fmt.Sprintf("%s: %v", group.Name, group.Hashes) })
	}
	return result
}

func (x *index) enoughTraffic(rules Rules) Invariant {
	result := Invariant{Name: EnoughTraffic}
	var acknowledged [Streams]int
	for number, event := range x.events {
		if event.acknowledged {
			acknowledged[x.Events[number]]++
		}
	}
	for _, stream := range rules.Streams {
		least := 1
		if stream == Bulk {
			least = rules.MinEvents
		}
		result.Expect(acknowledged[stream] >= least, func() string {
			return fmt.Sprintf("%d %s events were acknowledged, and %d are needed", acknowledged[stream], stream, least)
		})
	}
	for _, endpoint := range []Endpoint{NarrowEndpoint, SpreadNarrow, PacedEndpoint} {
		if slices.Contains(rules.Streams, endpoint.Stream()) {
			result.Expect(len(x.limited(endpoint)) > 0, func() string { return fmt.Sprintf("nothing arrived to show that the limit of %s holds", endpoint) })
		}
	}
	return result
}

func (x *index) batchesUsed(rules Rules) Invariant {
	result := Invariant{Name: BatchesUsed}
	for endpoint := range Endpoints {
		if endpoint.Batches() && slices.Contains(rules.Streams, endpoint.Stream()) {
			failedInPart := func(a Arrival) bool { return a.Endpoint == endpoint && a.BatchSize > 1 && !a.Taken }
			result.Expect(slices.ContainsFunc(x.Arrivals, failedInPart), func() string { return fmt.Sprintf("%s failed no event of a batch", endpoint) })
		}
	}
	return result
}

func (x *index) spreadUsed(rules Rules) Invariant {
	result := Invariant{Name: SpreadUsed}
	for _, stream := range rules.Streams {
		if !stream.Spreads() {
			continue
		}
		partitions := map[uint16]bool{}
		for _, submission := range x.Submissions {
			if submission.Acknowledged() && x.Events[submission.Event] == stream {
				partitions[submission.Partition] = true
			}
		}
		result.Expect(len(partitions) > 1, func() string { return fmt.Sprintf("%s used only %v", stream, slices.Collect(maps.Keys(partitions))) })
	}
	return result
}

// Failure names each broken invariant, or is nil.
func (v Verdict) Failure() (err error) {
	for _, invariant := range v.Invariants {
		if invariant.Violations > 0 {
			err = errors.Join(err, fmt.Errorf("broken %d times: %s", invariant.Violations, invariant.Name))
		}
	}
	return err
}

// WriteInvariants writes a table of the invariants, and examples of the violations.
func (v Verdict) WriteInvariants(w io.Writer) {
	var rows [][]string
	for _, invariant := range v.Invariants {
		rows = append(rows, []string{invariant.Name, strconv.Itoa(invariant.Checked), strconv.Itoa(invariant.Violations)})
	}
	summary.WriteTable(w, []string{"invariant", "cases", "violations"}, rows)
	for _, invariant := range v.Invariants {
		for _, example := range invariant.Examples {
			fmt.Fprintf(w, "%s: %s\n", invariant.Name, example)
		}
	}
}
