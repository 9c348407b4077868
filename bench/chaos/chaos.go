// Package chaos injects seeded faults into a real cluster under load, then heals
// it, drains it and checks every promise. It is not for use outside Hookwheel.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/netcut"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/smalldisk"
	"github.com/hookwheel/hookwheel/bench/internal/traffic"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// A node that is told to stop serves on for this long, so that the balancer
	// sees it become unready first.
	shutdownDelay = time.Second
	// A fault, and the cluster's recovery from it, may take this long. After damage that
	// includes hashing every replica under load, which takes minutes for each few gigabytes.
	faultTimeout = 30 * time.Minute
	// Healthy clusters can lose data too, so a run starts and ends without faults.
	calm         = 2 * time.Second
	pollInterval = 100 * time.Millisecond
)

// run is the state of one run. Only the traffic is concurrent.
type run struct {
	Config
	session  *session.Session
	recorder *history.Recorder
	cluster  *gateway.Cluster
	network  netcut.Network
	balancer trial.Balancer
	traffic  *traffic.Traffic
	report   *Report

	// smallDisk holds the data of smallNode, if a disk is to be filled.
	smallDisk *smalldisk.Disk
	smallNode *gateway.Node

	// status is the cluster as it was when it was last found whole.
	status *hookwheelv1.Cluster

	// newBinary is the one under test. While versions are mixed, lastOld stays on OldBinary.
	newBinary string
	lastOld   *gateway.Node

	clearStops, unharmed, shutOut, elects, versionWaits, oldRefused history.Invariant
}

// Run makes one run. If an invariant was broken it returns both the report and
// an error.
func Run(ctx context.Context, s *session.Session, config Config) (report *Report, err error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	layout, err := s.Gateway(ctx, "cluster", config.Nodes)
	if err != nil {
		return nil, err
	}
	if config.Nodes > 1 {
		layout.Args = []string{"--shutdown-delay", shutdownDelay.String()}
	}
	r := &run{
		Config: config, session: s, recorder: history.NewRecorder(config.expectedEvents()), report: &Report{Seed: s.Seed, Nodes: config.Nodes},
		newBinary:    layout.Binary,
		clearStops:   history.Invariant{Name: "a node that a full disk stops gives a clear message"},
		unharmed:     history.Invariant{Name: "a damaged node runs on, and has its peers' data again"},
		shutOut:      history.Invariant{Name: "a node with a wrong clock leads nothing, and says why"},
		elects:       history.Invariant{Name: "a live majority elects, whatever changes of members it missed"},
		versionWaits: history.Invariant{Name: "the cluster's version rises when the last node is upgraded, and no sooner"},
		oldRefused:   history.Invariant{Name: "the old binary is then refused, and says why"},
	}
	if config.MixedVersions {
		if r.OldBinary, err = s.OldBinary(ctx, config.OldBinary); err != nil {
			return nil, err
		}
	}
	if r.cluster, err = gateway.New(layout); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close(layout.Dir, err != nil && ctx.Err() == nil)) }()
	limited, cancel := context.WithTimeoutCause(ctx, config.TimeLimit, fmt.Errorf("--time-limit of %s has passed", config.TimeLimit))
	defer cancel()
	if err := r.perform(limited, layout.Dir); err != nil {
		return nil, err
	}
	return r.report, r.report.Failure()
}

func (r *run) perform(ctx context.Context, dir string) error {
	plan, err := r.plan(dir)
	if err != nil {
		return err
	}
	r.session.Logf("seed %d: %d faults on %d nodes", r.session.Seed, len(plan), r.Nodes)
	r.traffic, err = traffic.New(traffic.Config{
		Recorder: r.recorder, Balancer: &r.balancer, Bodies: payload.NewSet(r.session.Seed, r.Size, 0),
		AdminKey: r.cluster.AdminKey, BulkRate: r.Rate, PlantLoss: r.PlantLoss,
	})
	if err != nil {
		return err
	}
	if err := r.start(ctx); err != nil {
		return fmt.Errorf("start the cluster: %w", err)
	}
	r.traffic.Start(ctx)
	if err := gateway.Sleep(ctx, calm); err != nil {
		return err
	}
	// The late channels are spread halfway through the faults that follow any upgrade.
	late := (slices.IndexFunc(plan, func(k kind) bool { return k.name == finishUpgradeName }) + 1 + len(plan)) / 2
	if err := r.injectAll(ctx, plan[:late], 0); err != nil {
		return err
	}
	r.session.Logf("spreading two busy channels")
	if err := r.traffic.SpreadLate(ctx, r.client()); err != nil {
		return err
	}
	if err := r.injectAll(ctx, plan[late:], late); err != nil {
		return err
	}
	if err := gateway.Sleep(ctx, calm); err != nil {
		return err
	}
	if err := r.awaitEvents(ctx); err != nil {
		return err
	}
	if err := r.awaitBindingLimits(ctx); err != nil {
		return err
	}
	r.traffic.Stop()
	return r.judge(ctx)
}

// injectAll injects a part of the plan, which begins with the fault of that number.
func (r *run) injectAll(ctx context.Context, plan []kind, first int) error {
	for i, kind := range plan {
		if err := r.inject(ctx, first+i, kind); err != nil {
			return fmt.Errorf("fault %d, %s: %w", first+i+1, kind.name, err)
		}
	}
	return nil
}

func (r *run) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, faultTimeout)
	defer cancel()
	if r.MixedVersions {
		r.foundOnOldBinary()
	}
	for _, node := range r.cluster.Nodes {
		if err := r.attach(node); err != nil {
			return err
		}
	}
	if err := r.cluster.StartAll(ctx); err != nil {
		return err
	}
	if err := r.observe(ctx); err != nil {
		return err
	}
	return r.traffic.Configure(ctx, r.client(), !r.MixedVersions)
}

// attach puts a new node behind its proxy and behind the balancer.
func (r *run) attach(node *gateway.Node) (err error) {
	if err := errors.Join(node.SetClock(0), node.SetDiskDelay(0)); err != nil {
		return err
	}
	r.balancer.Add(node)
	node.AdvertiseAddr, err = r.network.Add(node.Name, node.ClusterAddr, func() int {
		if !node.Running() {
			return -1
		}
		return node.Process().PID()
	})
	return err
}

func (r *run) client() *gateway.Client { return r.cluster.Nodes[0].Client }

// observe waits until the cluster is whole.
func (r *run) observe(ctx context.Context) error {
	ctx, cancel := gateway.Watch(ctx, r.cluster.Nodes)
	defer cancel()
	asked := r.recorder.Now()
	status, err := r.client().WaitWhole(ctx, len(r.cluster.Nodes))
	if err != nil {
		return err
	}
	r.status = status
	return r.traffic.Observe(status, asked)
}

// awaitEvents lets the load run on until enough has been acknowledged, for at
// most four times as long as that should take.
func (r *run) awaitEvents(ctx context.Context) error {
	ctx, cancel := gateway.Watch(ctx, r.cluster.Nodes)
	defer cancel()
	if remaining := r.Events - r.recorder.BulkAcknowledged(); remaining > 0 {
		expected := time.Duration(remaining/r.Rate+1) * time.Second
		defer r.session.Step(fmt.Sprintf("%d more events", remaining), expected)()
		for deadline := time.Now().Add(r.Drain + 4*expected); time.Now().Before(deadline) && r.recorder.BulkAcknowledged() < r.Events; {
			if err := gateway.Sleep(ctx, pollInterval); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitBindingLimits lets the load run on if the limits have been allowed to lapse
// all along, as they may in a short run.
func (r *run) awaitBindingLimits(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, faultTimeout)
	defer cancel()
	for {
		if err := r.observe(ctx); err != nil || r.traffic.LimitsBound() {
			return err
		}
		if err := gateway.Sleep(ctx, 5*pollInterval); err != nil {
			return fmt.Errorf("nothing reached the limited endpoints under a steady leader: %w", err)
		}
	}
}

func (r *run) close(dir string, keepData bool) error {
	// The nodes go first, so that no request is left waiting for them.
	r.cluster.Close()
	r.balancer.Close()
	r.network.Close()
	if r.traffic != nil {
		r.traffic.Close()
	}
	if r.smallDisk == nil {
		return nil
	}
	var err error
	if keepData {
		err = os.CopyFS(filepath.Join(dir, r.smallNode.Name), os.DirFS(r.smallDisk.Dir))
	}
	return errors.Join(err, r.smallDisk.Close())
}
