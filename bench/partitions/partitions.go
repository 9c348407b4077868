// Package partitions measures what many partitions cost: while they are idle, while all of them are
// written to, and when a node fails. It is not for use outside Hookwheel.
package partitions

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	bodyBytes = 1 << 10
	// patience bounds one cluster's run, beside the windows that the flags set.
	patience = 5 * time.Minute
)

// Config has the flags of `bench partitions`, which explain its fields.
type Config struct {
	Partitions []int         `json:"partitions"`
	Nodes      []int         `json:"nodes"`
	Settle     time.Duration `json:"settle_ns"`
	Idle       time.Duration `json:"idle_ns"`
	Busy       time.Duration `json:"busy_ns"`
}

// DefaultConfig compares the default number of partitions with the most.
func DefaultConfig() Config {
	return Config{Partitions: []int{4, 256}, Nodes: []int{1, 3}, Settle: 5 * time.Second, Idle: 5 * time.Second, Busy: 5 * time.Second}
}

func (c Config) check() error {
	err := errors.Join(
		trial.InRange("settle", c.Settle, 0, time.Hour),
		trial.InRange("idle", c.Idle, time.Second, time.Hour),
		trial.InRange("busy", c.Busy, 0, time.Hour),
	)
	for _, count := range c.Partitions {
		err = errors.Join(err, trial.InRange("partitions", count, 1, 256))
	}
	for _, count := range c.Nodes {
		err = errors.Join(err, trial.InRange("nodes", count, 1, 9))
	}
	return err
}

// Run measures a fresh cluster for each pair of a number of nodes and a number of partitions.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	report := &Report{Config: config}
	for _, nodes := range config.Nodes {
		for _, partitions := range config.Partitions {
			r := &run{session: s, config: config, bodies: payload.NewSet(s.Seed, bodyBytes, 0), Result: Result{Nodes: nodes, Partitions: partitions}}
			if err := r.measure(ctx); err != nil {
				return nil, fmt.Errorf("%s: %w", r.title(), err)
			}
			report.Results = append(report.Results, r.Result)
		}
	}
	return report, nil
}

// run is the measurement of one cluster.
type run struct {
	Result
	session *session.Session
	config  Config
	bodies  *payload.Set
	cluster *gateway.Cluster
	// ingestPaths has one channel for each partition.
	ingestPaths []string
}

func (r *run) measure(ctx context.Context) error {
	layout, err := r.session.Gateway(ctx, fmt.Sprintf("%d-%d", r.Nodes, r.Partitions), r.Nodes)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience+r.config.Settle+r.config.Idle+r.config.Busy)
	defer cancel()
	r.session.Logf("%s", r.title())
	layout.Args = []string{"--partitions", strconv.Itoa(r.Partitions)}
	if r.cluster, err = gateway.New(layout); err != nil {
		return err
	}
	defer r.cluster.Close()
	for _, phase := range []func(context.Context) error{r.found, r.measureIdle, r.timeCalls, r.failOver, r.writeToAll} {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	r.cluster.Close()
	return os.RemoveAll(layout.Dir)
}

// found starts the cluster, and makes a channel in each partition.
func (r *run) found(ctx context.Context) error {
	began, client := time.Now(), r.cluster.Nodes[0].Client
	if err := r.cluster.StartAll(ctx); err != nil {
		return err
	}
	if _, err := client.WaitWhole(ctx, r.Nodes); err != nil {
		return err
	}
	r.FirstStart = time.Since(began)
	for number := range uint32(r.Partitions) {
		path, err := client.CreateChannel(ctx, &hookwheelv1.Channel{Name: new(fmt.Sprint("channel-", number)), Partition: &number})
		if err != nil {
			return err
		}
		r.ingestPaths = append(r.ingestPaths, path)
	}
	_, err := client.WaitSettled(ctx, r.Nodes)
	return err
}

// timeCalls times the calls that reach every partition.
func (r *run) timeCalls(ctx context.Context) error {
	node := r.cluster.Nodes[0]
	for _, call := range []struct {
		took *time.Duration
		make func() error
	}{
		{&r.Calls.Status, func() error { _, err := node.Client.Status(ctx); return err }},
		{&r.Calls.List, func() error {
			_, err := node.Client.Events.ListEvents(ctx, new(hookwheelv1.ListEventsRequest))
			return err
		}},
		{&r.Calls.Usage, func() error {
			_, err := node.Client.Projects.GetUsage(ctx, &hookwheelv1.GetUsageRequest{Project: "default"})
			return err
		}},
		{&r.Calls.Backup, func() error {
			if output, err := node.Command(ctx, "backup", node.DataDir+".backup").CombinedOutput(); err != nil {
				return fmt.Errorf("backup: %w: %s", err, output)
			}
			return nil
		}},
	} {
		began := time.Now()
		if err := call.make(); err != nil {
			return err
		}
		*call.took = time.Since(began)
	}
	return nil
}
