package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	callTimeout = time.Minute
	keyHeader   = "Idempotency-Key"
	// With the default delay, most retries would come after the window and cost nothing in it.
	retryDelay = time.Second
)

// layout describes a fresh cluster for a trial.
func (c comparison) layout(ctx context.Context) (gateway.Config, error) {
	config, err := c.session.Gateway(ctx, c.dir, c.Nodes)
	config.Binary, config.DataTLS = cmp.Or(c.binary, config.Binary), c.InboundTLS
	if c.Partitions > 0 {
		config.Args = []string{"--partitions", strconv.Itoa(c.Partitions)}
	}
	return config, err
}

func (c comparison) runHookwheel(ctx context.Context, t *trial.Trial) (outcome Outcome, err error) {
	config, err := c.layout(ctx)
	if err != nil {
		return outcome, err
	}
	err = trial.WithHookwheel(ctx, config, func(cluster *gateway.Cluster) error {
		target, err := c.configure(ctx, t, cluster)
		if err != nil {
			return err
		}
		finishDisk, err := watchDisk(cluster)
		if err != nil {
			return err
		}
		if outcome, err = c.runOn(ctx, t, cluster, target); err != nil {
			return err
		}
		outcome.Disk, err = finishDisk(ctx, outcome.Acknowledged)
		return err
	})
	return outcome, err
}

// runOn runs a trial on a cluster that is set up for it.
func (c comparison) runOn(ctx context.Context, t *trial.Trial, cluster *gateway.Cluster, target trial.Target) (outcome Outcome, err error) {
	before, err := status(ctx, cluster)
	if err != nil {
		return outcome, err
	}
	if c.LeaderOnly {
		leader, err := findLeader(ctx, cluster, before)
		if err != nil {
			return outcome, err
		}
		target.Addrs = target.Addrs[leader : leader+1]
	}
	if c.ProfileDir != "" {
		t.During = func(ctx context.Context) error { return c.saveProfiles(ctx, cluster) }
	}
	allocatedBefore, err := allocations(ctx, cluster)
	if err != nil {
		return outcome, err
	}
	outcome.Result, err = t.Run(ctx, target, trial.PIDs(cluster))
	allocated, metricErr := allocations(ctx, cluster)
	after, statusErr := status(ctx, cluster)
	if metricErr != nil || statusErr != nil {
		return outcome, errors.Join(err, metricErr, statusErr)
	}
	outcome.Allocations = summary.Ratio(allocated-allocatedBefore, float64(outcome.Acknowledged))
	outcome.Elections = gateway.Elections(before, after)
	if err == nil && c.DeliveryBatch > 0 && outcome.Batches == 0 {
		err = errors.New("no delivery was a batch")
	}
	return outcome, err
}

func status(ctx context.Context, cluster *gateway.Cluster) (*hookwheelv1.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return cluster.Nodes[0].Client.Status(ctx)
}

// findLeader returns the index of the node that leads the first channel's partition.
func findLeader(ctx context.Context, cluster *gateway.Cluster, status *hookwheelv1.Cluster) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := cluster.Nodes[0].Client.Channels.GetChannel(ctx, &hookwheelv1.GetChannelRequest{Id: trial.ChannelName(0)})
	if err != nil {
		return 0, err
	}
	partition := response.GetChannel().GetPartition()
	leader := cluster.Node(status.GetPartitions()[partition].GetLeader())
	if leader == nil {
		return 0, fmt.Errorf("partition %d has no leader", partition)
	}
	return slices.Index(cluster.Nodes, leader), nil
}

func (c comparison) configure(ctx context.Context, t *trial.Trial, cluster *gateway.Cluster) (trial.Target, error) {
	target, err := t.Subscribe(ctx, cluster, c.adjustEndpoint)
	if err != nil {
		return target, err
	}
	if target.Stream = c.Stream; c.Batch > 0 {
		target = target.InBatches(c.Batch, cluster.AdminKey)
	}
	if c.Verified {
		target = target.AsGitHub()
	} else if c.Keyed {
		target.KeyHeader = keyHeader
	}
	return target, c.addIdleEndpoints(ctx, cluster.Nodes[0].Client, t.Receiver)
}

func (c comparison) adjustChannel(_ int, channel *hookwheelv1.Channel) {
	if c.Verified {
		channel.Verification = trial.GitHubVerification()
	} else if c.Keyed {
		channel.Dedupe = &hookwheelv1.Dedupe{Source: &hookwheelv1.Dedupe_Header{Header: keyHeader}}
	}
	if c.Spread {
		channel.Spread = new(true)
	}
}

func (c comparison) adjustEndpoint(endpoint *hookwheelv1.Endpoint) {
	if c.DeliveryBatch > 0 {
		endpoint.Batch = trial.BatchOf(c.DeliveryBatch)
	}
	if c.FailShare > 0 {
		endpoint.Retry = &hookwheelv1.RetryPolicy{InitialDelay: durationpb.New(retryDelay)}
	}
}

// addIdleEndpoints gives each a channel of its own, as a sender's customers have.
func (c comparison) addIdleEndpoints(ctx context.Context, client *gateway.Client, receiver *trial.Receiver) error {
	// One large call would set the node's peak memory.
	const perCall = 5000
	for first := 0; first < c.IdleEndpoints; first += perCall {
		config := &hookwheelv1.Config{Version: 1}
		for i := first; i < min(first+perCall, c.IdleEndpoints); i++ {
			name := fmt.Sprintf("idle-%d", i)
			config.Channels = append(config.Channels, &hookwheelv1.Channel{Name: &name})
			config.Endpoints = append(config.Endpoints, trial.NewEndpoint(name, name, receiver.URL(c.Channels*c.FanOut+i)))
		}
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		_, err := client.Config.ApplyConfig(callCtx, &hookwheelv1.ApplyConfigRequest{Config: config})
		cancel()
		if err != nil {
			return fmt.Errorf("create idle endpoints: %w", err)
		}
	}
	return nil
}

// measureIdle starts one empty node for each round, and leaves it alone.
func (c comparison) measureIdle(ctx context.Context) (*Idle, error) {
	config, err := c.session.Gateway(ctx, "idle", 1)
	if err != nil {
		return nil, err
	}
	starts := make([]idleStart, c.Rounds)
	for i := range starts {
		if starts[i], err = startIdle(ctx, config, c.Warmup); err != nil {
			return nil, err
		}
		if err := os.RemoveAll(config.Dir); err != nil {
			return nil, err
		}
	}
	return newIdle(starts), nil
}

type idleStart struct {
	ready    time.Duration
	rssBytes uint64
}

func startIdle(ctx context.Context, config gateway.Config, rest time.Duration) (idleStart, error) {
	startCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	cluster, err := gateway.Start(startCtx, config)
	if err != nil {
		return idleStart{}, err
	}
	defer cluster.Close()
	process := cluster.Nodes[0].Process()
	ready := time.Since(process.Started())
	if err := gateway.Sleep(ctx, rest); err != nil {
		return idleStart{}, err
	}
	usage, err := process.Usage()
	return idleStart{ready: ready, rssBytes: usage.RSSBytes}, err
}
