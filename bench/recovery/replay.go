package recovery

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	channelName  = "orders"
	endpointName = "billing"
	clusterSize  = 3
	// concurrency is fixed, since the adaptive limit does not grow while every call fails.
	concurrency = 256
)

// ReplayConfig describes a run. Its fields are the flags of `bench replay`.
type ReplayConfig struct {
	Deliveries int
	// Baseline is how long live traffic runs alone.
	Baseline time.Duration
}

// ReplayReport is what `bench replay` found.
type ReplayReport struct {
	Deliveries    int     `json:"deliveries"`
	CreatedAtKill int64   `json:"created_at_kill"`
	MadeSeconds   float64 `json:"made_seconds"`
	SentSeconds   float64 `json:"sent_seconds"`
	// Missing and Extra count originals with no new delivery, and new ones beyond one for each.
	Missing int `json:"missing"`
	Extra   int `json:"extra"`
	Changed int `json:"changed"`
	// Repeats are attempts that the killed leader had not recorded.
	Repeats      int    `json:"repeats"`
	RSSBefore    uint64 `json:"rss_before_bytes"`
	PeakRSS      uint64 `json:"peak_rss_bytes"`
	LiveBaseline Live   `json:"live_baseline"`
	LiveDuring   Live   `json:"live_during"`
}

// WriteText writes the figures as a table.
func (r *ReplayReport) WriteText(w io.Writer) {
	summary.WriteTable(w, []string{fmt.Sprintf("replay of %d dead deliveries", r.Deliveries), "measured", "goal"}, [][]string{
		{"made when the leader was killed", fmt.Sprint(r.CreatedAtKill), "not yet all"},
		{"originals with no new delivery", fmt.Sprint(r.Missing), "0"},
		{"new deliveries beyond one each", fmt.Sprint(r.Extra), "0"},
		{"originals that changed", fmt.Sprint(r.Changed), "0"},
		{"attempts repeated after the kill", fmt.Sprint(r.Repeats), ""},
		{"seconds until all were made, and had arrived", fmt.Sprintf("%.1f, %.1f", r.MadeSeconds, r.SentSeconds), ""},
		{"largest node's RSS before, and at its peak, MiB", fmt.Sprintf("%d, %d", r.RSSBefore>>20, r.PeakRSS>>20), ""},
		{"new events before", r.LiveBaseline.String(), ""},
		{"new events during", r.LiveDuring.String(), "none lost"},
	})
}

// replayRun is one run of `bench replay`.
type replayRun struct {
	ReplayConfig
	session *session.Session
	cluster *gateway.Cluster
	outage  *outage
	report  ReplayReport
	// survivor takes every call, and is not killed.
	survivor *gateway.Node
	replay   string
}

// RunReplay replays a pile of dead deliveries and kills its leader midway. If a
// goal is missed, it returns both the report and an error.
func RunReplay(ctx context.Context, s *session.Session, config ReplayConfig) (*ReplayReport, error) {
	err := errors.Join(trial.InRange("deliveries", config.Deliveries, 5000, 5_000_000), trial.InRange("baseline", config.Baseline, time.Second, time.Minute))
	if err != nil {
		return nil, err
	}
	r := &replayRun{ReplayConfig: config, session: s, outage: newOutage(config.Deliveries), report: ReplayReport{Deliveries: config.Deliveries}}
	receiver, err := trial.Listen("127.0.0.1:0", false, r.outage.receive)
	if err != nil {
		return nil, err
	}
	defer receiver.Close()
	nodes, err := s.Gateway(ctx, "hookwheel", clusterSize)
	if err != nil {
		return nil, err
	}
	err = trial.WithHookwheel(ctx, nodes, func(cluster *gateway.Cluster) error {
		r.cluster, r.survivor = cluster, cluster.Nodes[0]
		return r.run(ctx, receiver.URL(0))
	})
	switch report := &r.report; {
	case err != nil:
		return nil, err
	case report.Missing+report.Extra+report.Changed > 0:
		return report, errors.New("the replay was not exact")
	case report.CreatedAtKill >= int64(config.Deliveries):
		return report, errors.New("the replay ended before its leader was killed; raise --deliveries")
	}
	return &r.report, nil
}

func (r *replayRun) run(ctx context.Context, url string) error {
	if err := r.fill(ctx, url); err != nil {
		return err
	}
	r.session.Logf("reading their records")
	originals, err := r.originals(ctx)
	if err != nil {
		return err
	}
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}
	r.survivor = r.cluster.Nodes[(slices.Index(r.cluster.Nodes, leader)+1)%clusterSize]
	p := newPublisher(r.cluster, r.survivor)
	r.outage.locked(func() { r.outage.repaired = true })
	r.session.Logf("sending new events alone")
	if r.report.LiveBaseline, err = r.outage.during(ctx, p, channelName, func() error { return gateway.Sleep(ctx, r.Baseline) }); err != nil {
		return err
	}
	r.session.Logf("replaying")
	r.report.RSSBefore = r.largestRSS()
	stopWatching := r.watchMemory(ctx)
	r.report.LiveDuring, err = r.outage.during(ctx, p, channelName, func() error { return r.replayAndKill(ctx) })
	if r.report.PeakRSS = stopWatching(); err != nil {
		return err
	}
	r.session.Logf("checking the records")
	return r.check(ctx, originals)
}

func (r *replayRun) fill(ctx context.Context, url string) error {
	r.session.Logf("making %d dead deliveries", r.Deliveries)
	client := r.survivor.Client
	if _, err := client.CreateChannel(ctx, &hookwheelv1.Channel{Name: new(channelName), Partition: new(uint32(0))}); err != nil {
		return err
	}
	endpoint := trial.NewEndpoint(endpointName, channelName, url)
	endpoint.MaxConcurrency = new(int32(concurrency))
	if _, err := client.CreateEndpoint(ctx, endpoint); err != nil {
		return err
	}
	item := func(number int) string { return fmt.Sprintf(`"channel":%q,"body":"%d"`, channelName, number) }
	if err := newPublisher(r.cluster, r.survivor).fill(ctx, 0, r.Deliveries, pageSize, item); err != nil {
		return err
	}
	// The receiver is asked first, since counting them again and again would slow their making.
	if err := r.outage.awaitGone(ctx); err != nil {
		return err
	}
	return awaitCount(ctx, client, &hookwheelv1.DeliveryFilter{Unresolved: true}, r.Deliveries)
}

type digests map[string][sha256.Size]byte

// originals hashes all that the API shows of each dead delivery.
func (r *replayRun) originals(ctx context.Context) (digests, error) {
	found := make(digests, r.Deliveries)
	return found, r.survivor.Client.EachDelivery(ctx, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD), func(delivery *hookwheelv1.Delivery) error {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(delivery)
		found[delivery.GetId()] = sha256.Sum256(encoded)
		return err
	})
}

func (r *replayRun) leader(ctx context.Context) (*gateway.Node, error) {
	status, err := r.survivor.Client.Status(ctx)
	if err != nil {
		return nil, err
	}
	if leader := r.cluster.Node(status.GetPartitions()[0].GetLeader()); leader != nil {
		return leader, nil
	}
	return nil, errors.New("the partition has no leader")
}

func (r *replayRun) replayAndKill(ctx context.Context) error {
	client, began := r.survivor.Client, time.Now()
	replay, err := startReplay(ctx, client, &hookwheelv1.DeliveryFilter{Unresolved: true})
	if err != nil {
		return err
	}
	r.replay = replay.GetId()
	if _, err = awaitReplay(ctx, client, r.replay, int64(r.Deliveries/3)); err != nil {
		return err
	}
	leader, err := r.leader(ctx)
	if err != nil || leader == r.survivor {
		return errors.Join(errors.New("the leader changed before it could be killed"), err)
	}
	if replay, err = awaitReplay(ctx, client, r.replay, 0); err != nil {
		return err
	}
	leader.Kill()
	r.report.CreatedAtKill = replay.GetCreated()
	if _, err := awaitReplay(ctx, client, r.replay, math.MaxInt64); err != nil {
		return err
	}
	r.report.MadeSeconds = time.Since(began).Seconds()
	err = r.outage.awaitReplayed(ctx)
	r.report.SentSeconds = time.Since(began).Seconds()
	return err
}

func (r *replayRun) largestRSS() (largest uint64) {
	for _, node := range r.cluster.Nodes {
		if usage, err := node.Process().Usage(); err == nil { // The killed one has none.
			largest = max(largest, usage.RSSBytes)
		}
	}
	return largest
}

// watchMemory samples, since the kernel's own peak would include the filling.
func (r *replayRun) watchMemory(ctx context.Context) (stop func() (peak uint64)) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan uint64)
	go func() {
		peak := r.largestRSS()
		for gateway.Sleep(ctx, 50*time.Millisecond) == nil {
			peak = max(peak, r.largestRSS())
		}
		result <- peak
	}()
	return func() uint64 {
		cancel()
		return <-result
	}
}

func (r *replayRun) check(ctx context.Context, before digests) error {
	if len(before) != r.Deliveries {
		return fmt.Errorf("%d dead deliveries were listed, not %d", len(before), r.Deliveries)
	}
	after, err := r.originals(ctx)
	if err != nil {
		return err
	}
	for id, digest := range before {
		if after[id] != digest {
			r.report.Changed++
		}
	}
	// The project's whole list, so that the check does not rest on the replay's own index.
	unmatched := maps.Clone(before)
	err = r.survivor.Client.EachDelivery(ctx, nil, func(delivery *hookwheelv1.Delivery) error {
		if _, first := unmatched[delivery.GetReplayOf()]; first && delivery.GetReplay() == r.replay {
			delete(unmatched, delivery.GetReplayOf())
		} else if delivery.GetReplay() != "" {
			r.report.Extra++
		}
		return nil
	})
	r.report.Missing = len(unmatched)
	r.outage.locked(func() { r.report.Repeats = r.outage.repeats })
	return err
}
