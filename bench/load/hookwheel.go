package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const callTimeout = time.Minute

func (c comparison) runHookwheel(ctx context.Context, t *trial.Trial) (outcome Outcome, err error) {
	config, err := c.session.Gateway(ctx, c.dir, c.Nodes)
	if err != nil {
		return outcome, err
	}
	config.Binary = cmp.Or(c.binary, config.Binary)
	err = trial.WithHookwheel(ctx, config, func(cluster *gateway.Cluster) error {
		target, err := c.configure(ctx, t, cluster)
		if err != nil {
			return err
		}
		before, err := status(ctx, cluster)
		if err != nil {
			return err
		}
		leader, err := findLeader(ctx, cluster, before)
		if err != nil {
			return err
		}
		if c.LeaderOnly {
			target.Addrs = target.Addrs[leader : leader+1]
		}
		outcome.Result, err = t.Run(ctx, target, trial.PIDs(cluster))
		after, statusErr := status(ctx, cluster)
		if statusErr == nil {
			outcome.Elections = gateway.Elections(before, after)
			if len(outcome.CPUByProcess) > 1 && c.Channels == 1 && outcome.Elections == 0 {
				outcome.LeaderCPU = outcome.CPUByProcess[leader]
				outcome.FollowerCPU = (outcome.CPUMicroseconds - outcome.LeaderCPU) / float64(c.Nodes-1)
			}
		}
		return errors.Join(err, statusErr)
	})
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
	target, err := t.Subscribe(ctx, cluster, nil)
	if err != nil {
		return target, err
	}
	if target.Stream = c.Stream; c.Batch > 0 {
		target = target.InBatches(c.Batch, cluster.AdminKey)
	}
	return target, c.addIdleEndpoints(ctx, cluster.Nodes[0].Client, t.Receiver)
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
