package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	searchChannels = 4
	fanOut         = 100
	// fullPage is the API's default page size.
	fullPage     = 100
	largestRatio = 2
)

// Each channel has one endpoint of each of these kinds. The others are disabled.
const (
	succeeding = iota
	gone
	paused
	disabled
)

// SearchConfig describes a run. Its fields are the flags of `bench search`.
type SearchConfig struct {
	// Small and Large are the numbers of stored deliveries to compare.
	Small, Large int
	Rounds       int
	// Endpoints is how many there are when the dashboard is timed.
	Endpoints int
	// Keep, if set, is a new directory for the node's data, which is then not removed.
	Keep string
}

// SearchReport is what `bench search` found.
type SearchReport struct {
	Small   int      `json:"small"`
	Large   int      `json:"large"`
	Filters []Timing `json:"filters"`

	Endpoints int          `json:"endpoints"`
	Pages     []PageTiming `json:"pages"`
}

// Timing is the median time of one filter's first page at both sizes.
type Timing struct {
	Name    string  `json:"name"`
	SmallMS float64 `json:"small_ms"`
	LargeMS float64 `json:"large_ms"`
}

func (t Timing) missed() bool { return t.LargeMS > largestRatio*t.SmallMS }

// WriteText writes the figures as a table.
func (r *SearchReport) WriteText(w io.Writer) {
	var rows [][]string
	for _, t := range r.Filters {
		goal := fmt.Sprint("at most ", largestRatio)
		if t.missed() {
			goal += ": MISSED"
		}
		rows = append(rows, []string{t.Name, fmt.Sprintf("%.2f", t.SmallMS), fmt.Sprintf("%.2f", t.LargeMS), fmt.Sprintf("%.2f", t.LargeMS/t.SmallMS), goal})
	}
	summary.WriteTable(w, []string{"first page", fmt.Sprintf("ms at %d", r.Small), fmt.Sprintf("ms at %d", r.Large), "ratio", "goal"}, rows)
	r.writePages(w)
}

// searchRun is one run of `bench search`.
type searchRun struct {
	SearchConfig
	session   *session.Session
	client    *gateway.Client
	publisher publisher
	receiver  *trial.Receiver
	events    int
}

// RunSearch times the indexed filters in a small history and in a large one, and
// then the dashboard's pages. If a goal is missed, it returns both the report and an error.
func RunSearch(ctx context.Context, s *session.Session, config SearchConfig) (*SearchReport, error) {
	const least = searchChannels * fanOut * fullPage // So that every first page is full.
	err := errors.Join(trial.InRange("small", config.Small, least, 10_000_000), trial.InRange("large", config.Large, config.Small, 100_000_000), trial.InRange("rounds", config.Rounds, 1, 1000),
		trial.InRange("endpoints", config.Endpoints, searchChannels*fanOut, 100_000))
	if err == nil && config.Keep != "" {
		err = os.Mkdir(config.Keep, 0o700)
	}
	if err != nil {
		return nil, err
	}
	r := &searchRun{SearchConfig: config, session: s}
	r.receiver, err = trial.Listen("127.0.0.1:0", false, func(kind int, request *fasthttp.RequestCtx) {
		if kind == gone {
			request.SetStatusCode(fasthttp.StatusGone)
		}
	})
	if err != nil {
		return nil, err
	}
	defer r.receiver.Close()
	node, err := s.Gateway(ctx, "hookwheel", 1)
	if err != nil {
		return nil, err
	}
	report := &SearchReport{Small: config.Small, Large: config.Large, Endpoints: config.Endpoints}
	err = trial.WithHookwheel(ctx, node, func(cluster *gateway.Cluster) (err error) {
		r.client, r.publisher = cluster.Nodes[0].Client, newPublisher(cluster, cluster.Nodes[0])
		if report.Filters, err = r.run(ctx); err != nil {
			return err
		}
		if report.Pages, err = r.timePages(ctx, cluster); err != nil || config.Keep == "" {
			return err
		}
		return r.keep(ctx, cluster)
	})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(report.Filters, Timing.missed) || slices.ContainsFunc(report.Pages, PageTiming.missed) {
		return report, errors.New("a goal was missed")
	}
	return report, nil
}

func (r *searchRun) keep(ctx context.Context, cluster *gateway.Cluster) error {
	node := cluster.Nodes[0]
	if err := node.Process().Terminate(ctx); err != nil {
		return err
	}
	r.session.Logf("keeping the data: hookwheel serve --node-name %s --data-dir %s", node.Name, r.Keep)
	return errors.Join(os.CopyFS(r.Keep, os.DirFS(node.DataDir)), os.WriteFile(filepath.Join(r.Keep, "admin.key"), []byte(cluster.AdminKey+"\n"), 0o600))
}

func (r *searchRun) run(ctx context.Context) ([]Timing, error) {
	if err := r.configure(ctx); err != nil {
		return nil, err
	}
	if err := r.grow(ctx, r.Small); err != nil {
		return nil, err
	}
	searches, err := r.searches(ctx)
	if err != nil {
		return nil, err
	}
	small, err := r.time(ctx, searches)
	if err != nil {
		return nil, err
	}
	if err := r.grow(ctx, r.Large); err != nil {
		return nil, err
	}
	large, err := r.time(ctx, searches)
	if err != nil {
		return nil, err
	}
	timings := make([]Timing, len(searches))
	for i, s := range searches {
		timings[i] = Timing{s.name, small[i], large[i]}
	}
	return timings, nil
}

func endpointOf(channel, number int) string { return fmt.Sprintf("endpoint-%d-%d", channel, number) }

func (r *searchRun) configure(ctx context.Context) error {
	for channel := range searchChannels {
		if _, err := r.client.CreateChannel(ctx, &hookwheelv1.Channel{Name: new(trial.ChannelName(channel)), Partition: new(uint32(channel))}); err != nil {
			return err
		}
	}
	return trial.ForEach(ctx, searchChannels*fanOut, func(ctx context.Context, i int) error {
		channel, number := i/fanOut, i%fanOut
		endpoint := trial.NewEndpoint(endpointOf(channel, number), trial.ChannelName(channel), r.receiver.URL(number))
		endpoint.Partition, endpoint.Paused, endpoint.Disabled = new(uint32(channel)), new(number == paused), new(number >= disabled)
		_, err := r.client.CreateEndpoint(ctx, endpoint)
		return err
	})
}

// grow publishes until that many deliveries are stored, and waits until only the paused ones are pending.
func (r *searchRun) grow(ctx context.Context, deliveries int) error {
	const batch = 100
	r.session.Logf("filling to %d deliveries", deliveries)
	err := r.publisher.fill(ctx, r.events, deliveries/fanOut, batch, func(number int) string {
		return fmt.Sprintf(`"channel":%q,"body":"x"`, trial.ChannelName(number%searchChannels))
	})
	if r.events = deliveries / fanOut; err != nil {
		return err
	}
	return awaitCount(ctx, r.client, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING), r.events)
}

// addJobsAndReplay makes jobs and a replay while the history is small, so that they are among the oldest
// records once it is large.
func (r *searchRun) addJobsAndReplay(ctx context.Context) (replay string, err error) {
	err = trial.ForEach(ctx, fullPage, func(ctx context.Context, _ int) error {
		_, err := r.publisher.post(ctx, "/v1/jobs", fmt.Appendf(nil, `{"url":%q,"body":"x"}`, r.receiver.URL(succeeding)))
		return err
	})
	if err != nil {
		return "", err
	}
	started, err := startReplay(ctx, r.client, &hookwheelv1.DeliveryFilter{Unresolved: true, Endpoints: []string{endpointOf(0, gone)}})
	if err == nil {
		_, err = awaitReplay(ctx, r.client, started.GetId(), math.MaxInt64)
	}
	if err != nil {
		return "", err
	}
	return started.GetId(), awaitCount(ctx, r.client, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING), r.events)
}

// time returns each search's median. They take turns, so that a slow moment hits all alike.
func (r *searchRun) time(ctx context.Context, searches []search) (medians []float64, err error) {
	times := make([][]time.Duration, len(searches))
	for range r.Rounds {
		for i, s := range searches {
			began := time.Now()
			items, err := s.firstPage(ctx)
			if times[i] = append(times[i], time.Since(began)); err == nil && items != s.items {
				err = fmt.Errorf("the first page has %d items, not %d", items, s.items)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	for _, taken := range times {
		slices.Sort(taken)
		medians = append(medians, percentile(taken, 50))
	}
	return medians, nil
}
