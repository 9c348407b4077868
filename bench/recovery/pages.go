package recovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	pageGoalMS = 300
	pageRounds = 9
	// failingShare is how many of the added endpoints there are for each one that fails.
	failingShare = 10
)

// PageTiming is how long one page of the dashboard took to arrive.
type PageTiming struct {
	Page      string  `json:"page"`
	MedianMS  float64 `json:"median_ms"`
	SlowestMS float64 `json:"slowest_ms"`
}

func (t PageTiming) missed() bool { return t.MedianMS > pageGoalMS }

func (r *SearchReport) writePages(w io.Writer) {
	var rows [][]string
	for _, t := range r.Pages {
		goal := fmt.Sprint("median at most ", pageGoalMS)
		if t.missed() {
			goal += ": MISSED"
		}
		rows = append(rows, []string{t.Page, fmt.Sprintf("%.1f", t.MedianMS), fmt.Sprintf("%.1f", t.SlowestMS), goal})
	}
	summary.WriteTable(w, []string{fmt.Sprintf("dashboard with %d endpoints", r.Endpoints), "median ms", "slowest ms", "goal"}, rows)
}

func customerChannel(number int) string { return fmt.Sprint("customers-", number) }

// addEndpoints fills the project up, and gives each new endpoint a delivery, so that it has figures to read.
func (r *searchRun) addEndpoints(ctx context.Context) error {
	r.session.Logf("filling to %d endpoints", r.Endpoints)
	added := r.Endpoints - searchChannels*fanOut
	channels := (added + fanOut - 1) / fanOut
	err := trial.ForEach(ctx, channels, func(ctx context.Context, i int) error {
		_, err := r.client.CreateChannel(ctx, &hookwheelv1.Channel{Name: new(customerChannel(i))})
		return err
	})
	if err != nil {
		return err
	}
	err = trial.ForEach(ctx, added, func(ctx context.Context, i int) error {
		kind := succeeding
		if i%failingShare == 0 {
			kind = gone
		}
		_, err := r.client.CreateEndpoint(ctx, trial.NewEndpoint(fmt.Sprint("customer-", i), customerChannel(i/fanOut), r.receiver.URL(kind)))
		return err
	})
	if err != nil {
		return err
	}
	const batch = 10
	if err := r.publisher.fill(ctx, 0, channels, batch, func(i int) string { return fmt.Sprintf(`"channel":%q,"body":"x"`, customerChannel(i)) }); err != nil {
		return err
	}
	return awaitCount(ctx, r.client, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING), r.events)
}

// pages lists every page, and the costliest filters, by a name and a path.
func (r *searchRun) pages(ctx context.Context) (names, paths []string, err error) {
	failing, channel := endpointOf(1, gone), trial.ChannelName(1)
	dead, deadErr := r.client.Deliveries.ListDeliveries(ctx, &hookwheelv1.ListDeliveriesRequest{Filter: withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, failing), PageSize: 1})
	jobs, jobErr := r.client.Deliveries.ListDeliveries(ctx, &hookwheelv1.ListDeliveriesRequest{Filter: &hookwheelv1.DeliveryFilter{JobsOnly: true}, PageSize: 1})
	replays, replayErr := r.client.Replays.ListReplays(ctx, new(hookwheelv1.ListReplaysRequest))
	if len(dead.GetDeliveries()) == 0 || len(jobs.GetDeliveries()) == 0 || len(replays.GetReplays()) == 0 {
		return nil, nil, errors.Join(errors.New("a dead delivery, a job or a replay is missing"), deadErr, jobErr, replayErr)
	}
	fill := strings.NewReplacer("EVENT", dead.Deliveries[0].Event, "DELIVERY", dead.Deliveries[0].Id, "JOB", jobs.Deliveries[0].Job,
		"REPLAY", replays.Replays[0].Id, "CHANNEL", channel, "ENDPOINT", failing)
	names = strings.Fields(`?window=1h ?window=7d /search?q=1 /search?q=customer
		/events /events?status=failed /events?type=none /events/EVENT /jobs /jobs/JOB
		/deliveries /deliveries?status=succeeded /deliveries?status=pending /deliveries?code=404 /deliveries/DELIVERY
		/dead-letters /dead-letters?endpoint=ENDPOINT&cause=gone&code=410 /dead-letters?code=410 /dead-letters?since=2020-01-01
		/new-replay /replays /replays/REPLAY
		/channels /channels/CHANNEL /channels/CHANNEL/edit /channels/CHANNEL/rejections /new-channel
		/endpoints /endpoints/-/attention /endpoints/ENDPOINT /endpoints/ENDPOINT/edit /endpoints/ENDPOINT/rules /new-endpoint
		/audit /audit?action=replay /usage /keys /new-key /cluster`)
	for _, name := range names {
		paths = append(paths, "/projects/default"+fill.Replace(name))
	}
	return append(names, "the list of projects"), append(paths, "/projects"), nil
}

// timePages signs in as a browser does, and loads each page's HTML in turn.
func (r *searchRun) timePages(ctx context.Context, cluster *gateway.Cluster) ([]PageTiming, error) {
	if err := r.addEndpoints(ctx); err != nil {
		return nil, err
	}
	names, paths, err := r.pages(ctx)
	if err != nil {
		return nil, err
	}
	jar, _ := cookiejar.New(nil) // It cannot fail.
	browser, origin := &http.Client{Jar: jar, Timeout: time.Minute}, cluster.Nodes[0].ControlURL()
	if err := load(ctx, browser, http.MethodPost, origin+"/sign-in", url.Values{"key": {cluster.AdminKey}}); err != nil {
		return nil, fmt.Errorf("sign in: %w", err)
	}
	times := make([][]time.Duration, len(paths))
	for range min(r.Rounds, pageRounds) {
		for i, path := range paths {
			began := time.Now()
			if err := load(ctx, browser, http.MethodGet, origin+path, nil); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			times[i] = append(times[i], time.Since(began))
		}
	}
	timings := make([]PageTiming, len(paths))
	for i, taken := range times {
		slices.Sort(taken)
		timings[i] = PageTiming{names[i], percentile(taken, 50), percentile(taken, 100)}
	}
	return timings, nil
}

// load fails unless the answer is a page for a visitor who has signed in.
func load(ctx context.Context, browser *http.Client, method, address string, form url.Values) error {
	response, err := gateway.Fetch(ctx, browser, method, address, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, []byte(form.Encode()))
	if err == nil && (response.StatusCode != http.StatusOK || !bytes.Contains(response.Body, []byte("Sign out"))) {
		err = fmt.Errorf("%s answered %s", response.Request.URL.Path, response.Status)
	}
	return err
}
