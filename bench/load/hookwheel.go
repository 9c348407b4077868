package load

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const callTimeout = time.Minute

func (c comparison) runHookwheel(ctx context.Context, t *trial.Trial) (outcome Outcome, err error) {
	config, err := c.session.Gateway(ctx, "hookwheel", c.Nodes)
	if err != nil {
		return outcome, err
	}
	err = trial.WithHookwheel(ctx, config, func(cluster *gateway.Cluster) error {
		target, err := c.configure(ctx, t, cluster)
		if err != nil {
			return err
		}
		before, err := status(ctx, cluster)
		if err != nil {
			return err
		}
		outcome.Result, err = t.Run(ctx, target, trial.PIDs(cluster))
		after, statusErr := status(ctx, cluster)
		if statusErr == nil {
			outcome.Elections = gateway.Elections(before, after)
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

func (c comparison) configure(ctx context.Context, t *trial.Trial, cluster *gateway.Cluster) (trial.Target, error) {
	target, err := t.Subscribe(ctx, cluster, nil)
	if err != nil {
		return target, err
	}
	if c.Batch > 0 {
		target.Batch, target.Paths = c.Batch, []string{"/v1/events"}
		target.Headers = [][2]string{{"Authorization", "Bearer " + cluster.AdminKey}}
	}
	// Each idle endpoint has a channel of its own, as a sender's customers do.
	client := cluster.Nodes[0].Client
	return target, trial.ForEach(ctx, c.IdleEndpoints, func(ctx context.Context, i int) error {
		name := fmt.Sprintf("idle-%d", i)
		if _, err := client.CreateChannel(ctx, &hookwheelv1.Channel{Name: &name}); err != nil {
			return err
		}
		_, err := client.CreateEndpoint(ctx, trial.NewEndpoint(name, name, t.Receiver.URL(c.Channels*c.FanOut+i)))
		return err
	})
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
