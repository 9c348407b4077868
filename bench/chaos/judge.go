package chaos

import (
	"context"
	"fmt"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/traffic"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// judge releases the paused backlogs, drains the cluster and fills in the report.
func (r *run) judge(ctx context.Context) error {
	ctx, cancel := gateway.Watch(ctx, r.cluster.Nodes)
	defer cancel()
	if err := traffic.Retry(ctx, r.observe); err != nil {
		return err
	}
	r.session.Logf("draining")
	records, err := r.traffic.Drain(ctx, r.client(), r.Drain)
	if err != nil {
		return err
	}
	r.session.Logf("comparing replicas")
	err = traffic.Retry(ctx, func(ctx context.Context) error {
		_, err := r.client().WaitSettled(ctx, r.Nodes)
		return err
	})
	if err != nil {
		return err
	}
	hashing, cancelHashing := context.WithTimeout(ctx, faultTimeout)
	defer cancelHashing()
	if records.Groups, err = trial.HashReplicas(hashing, r.client(), r.Nodes); err != nil {
		return fmt.Errorf("hash the replicas: %w", err)
	}
	r.report.Verdict = r.traffic.Check(records, r.Events, r.Nodes)
	r.report.Invariants = append(r.report.Invariants, r.clearStops, r.unharmed, r.shutOut, r.elects)
	if r.MixedVersions {
		r.report.Invariants = append(r.report.Invariants, r.versionWaits, r.oldRefused)
	}
	r.report.addRecoveries(history.Recoveries(r.recorder.History()), r.MaxRecovery)
	r.report.Seconds = r.recorder.Now().Seconds()
	return nil
}
