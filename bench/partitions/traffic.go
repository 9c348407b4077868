package partitions

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

const (
	senders    = 256
	retryPause = 10 * time.Millisecond
)

func newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
}

// send repeats an event for a partition until a node accepts it.
func (r *run) send(ctx context.Context, client *http.Client, node *gateway.Node, partition, number int) error {
	return gateway.Until(ctx, retryPause, func() error {
		response, err := gateway.Fetch(ctx, client, http.MethodPost, node.DataURL()+r.ingestPaths[partition], nil, r.bodies.Append(nil, number))
		if err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("an event for partition %d: %s %.256q", partition, response.Status, response.Body)
		}
		return err
	})
}

// failOver kills a node and starts it again. In a cluster it times the failovers, also after a pause of a node.
func (r *run) failOver(ctx context.Context) (err error) {
	victim := r.cluster.Nodes[r.Nodes-1]
	replicated := r.Nodes >= gateway.Replicas
	if replicated {
		if r.Killed, err = r.timeFailover(ctx, victim, syscall.SIGKILL); err != nil {
			return err
		}
	}
	victim.Kill()
	began := time.Now()
	if err := victim.Restart(ctx); err != nil {
		return err
	}
	r.Restart = time.Since(began)
	if _, err := victim.Client.WaitSettled(ctx, r.Nodes); err != nil {
		return err
	}
	if r.Rebalanced = time.Since(began); !replicated {
		return nil
	}
	if r.Paused, err = r.timeFailover(ctx, victim, syscall.SIGSTOP); err != nil {
		return err
	}
	if err := victim.Process().Resume(); err != nil {
		return err
	}
	_, err = victim.Client.WaitWhole(ctx, r.Nodes)
	return err
}

// timeFailover signals a node, and times an event to each partition that it led, sent through another node.
func (r *run) timeFailover(ctx context.Context, victim *gateway.Node, signal syscall.Signal) (Failover, error) {
	const quiet = time.Second // It lets the partitions that have just moved become idle.
	survivor := r.cluster.Nodes[0]
	if err := gateway.Sleep(ctx, quiet); err != nil {
		return Failover{}, err
	}
	status, err := survivor.Client.Status(ctx)
	if err != nil {
		return Failover{}, err
	}
	var led []int
	for partition, group := range status.GetPartitions() {
		if group.GetLeader() == victim.Name {
			led = append(led, partition)
		}
	}
	if len(led) == 0 {
		return Failover{}, nil
	}
	client := newHTTPClient()
	defer client.CloseIdleConnections()
	began, took := time.Now(), make([]time.Duration, len(led))
	if err := victim.Process().Signal(signal); err != nil {
		return Failover{}, err
	}
	var events errgroup.Group
	for i, partition := range led {
		events.Go(func() error {
			defer func() { took[i] = time.Since(began) }()
			return r.send(ctx, client, survivor, partition, i)
		})
	}
	err = events.Wait()
	slices.Sort(took)
	return Failover{Partitions: len(led), Median: took[len(took)/2], Slowest: took[len(took)-1]}, err
}

// writeToAll sends events to every partition in turn, in a closed loop.
func (r *run) writeToAll(ctx context.Context) error {
	if r.config.Busy == 0 {
		return nil
	}
	defer r.session.Step("writing to every partition", r.config.Busy)()
	client := newHTTPClient()
	defer client.CloseIdleConnections()
	var sent atomic.Int64
	began := time.Now()
	loops, ctx := errgroup.WithContext(ctx)
	for sender := range senders {
		loops.Go(func() (err error) {
			for err == nil && time.Since(began) < r.config.Busy {
				number := int(sent.Add(1))
				err = r.send(ctx, client, r.cluster.Nodes[sender%r.Nodes], number%r.Partitions, number)
			}
			return err
		})
	}
	if err := loops.Wait(); err != nil {
		return err
	}
	r.Busy.AcceptedPerSecond = float64(sent.Load()) / time.Since(began).Seconds()
	for _, node := range r.cluster.Nodes {
		usage, err := node.Process().Usage()
		if err != nil {
			return err
		}
		r.Busy.PeakRSSBytes = max(r.Busy.PeakRSSBytes, usage.PeakRSSBytes)
	}
	return nil
}
