package heal

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

func soundStage(size string, gibibytes uint64) *Stage {
	before := Window{Seconds: 10, AcceptedPerSecond: 1000, Latency: trial.Latency{P99: 10}}
	during := Window{Seconds: 20, AcceptedPerSecond: 800, Latency: trial.Latency{P99: 30}}
	interruption := func() *Interruption {
		return &Interruption{Midway: true, Partitions: []Resumption{{LostLeader: true, MajorityHadData: true, Seconds: 2}, {Seconds: 6}}}
	}
	return &Stage{
		Size: size, WipeKill: interruption(), AwayKill: interruption(), Restart: &Rolling{},
		Away: &Away{AwaySeconds: 120, MissedBytes: 1000, LiveBytes: 500, ReceivedBytes: 1700, Before: before, During: during},
		Wipe: &Wipe{
			Refill: Copy{Bytes: gibibytes << 30, Seconds: float64(4 * gibibytes)}, PlainCopy: Copy{Bytes: 1 << 30, Seconds: 2},
			NodeRSSBytes: 400, PeerRSSBytes: 400, Before: before, During: during,
		},
	}
}

func soundReport() *Report {
	return &Report{Upgrade: &Rolling{}, Stages: []*Stage{soundStage("small", 1), soundStage("large", 10)}, Endings: []Ending{{After: "all"}}}
}

func missed(r *Report) (names []string) {
	r.judge()
	for _, check := range r.Checks {
		if !check.Met {
			names = append(names, check.Name)
		}
	}
	return names
}

func TestEachPlantedMissFailsItsOwnTargetAlone(t *testing.T) {
	if names := missed(soundReport()); names != nil {
		t.Fatalf("a run that just meets its targets missed %q", names)
	}
	for want, plant := range map[string]func(r *Report, small, large *Stage){
		"large, away: bytes sent over bytes missed":                           func(_ *Report, _, l *Stage) { l.Away.ReceivedBytes++ },
		"small, away: bytes sent over bytes missed":                           func(_ *Report, s, _ *Stage) { s.Away.MissedBytes = 0 },
		"large, away: time to catch up over time away":                        func(_ *Report, _, l *Stage) { l.Away.AwaySeconds = 19 },
		"large, away: throughput over the baseline's":                         func(_ *Report, _, l *Stage) { l.Away.During.AcceptedPerSecond-- },
		"large, away: failed requests in the baseline":                        func(_ *Report, _, l *Stage) { l.Away.Before.Failed++ },
		"small, wipe: p99 over the baseline's":                                func(_ *Report, s, _ *Stage) { s.Wipe.During.Latency.P99++ },
		"large, wipe: speed over a plain copy's":                              func(_ *Report, _, l *Stage) { l.Wipe.PlainCopy.Seconds = 1.9 },
		"large, wipe-kill: copies started over":                               func(_ *Report, _, l *Stage) { l.WipeKill.CopiesOver++ },
		"small, wipe-kill: kills that fell midway":                            func(_ *Report, s, _ *Stage) { s.WipeKill.Midway = false },
		"large, away-kill: seconds to accept, where a majority held the data": func(_ *Report, _, l *Stage) { l.AwayKill.Partitions[1].MajorityHadData = true },
		"large, restart: failed requests":                                     func(_ *Report, _, l *Stage) { l.Restart.During.Failed++ },
		"upgrade: failed requests":                                            func(r *Report, _, _ *Stage) { r.Upgrade.During.Failed++ },
		"large over small: time to catch up":                                  func(_ *Report, _, l *Stage) { l.Away.During.Seconds = 26 },
		"large over small: speed of the refill":                               func(_ *Report, _, l *Stage) { l.Wipe.Refill.Seconds = 30 },
		"large over small: peak memory of the refilled node":                  func(_ *Report, _, l *Stage) { l.Wipe.NodeRSSBytes = 501 },
		"large over small: peak memory of its peers":                          func(_ *Report, _, l *Stage) { l.Wipe.PeerRSSBytes = 501 },
		"after all: events lost or altered":                                   func(r *Report, _, _ *Stage) { r.Endings[0].Lost++ },
		"after all: groups with unequal replicas":                             func(r *Report, _, _ *Stage) { r.Endings[0].UnequalGroups++ },
	} {
		r := soundReport()
		plant(r, r.Stages[0], r.Stages[1])
		if names := missed(r); !slices.Equal(names, []string{want}) {
			t.Errorf("missed %q, want only %q", names, want)
		}
	}
}

func TestARunThatStoppedEarlyIsJudgedAsFarAsItWent(t *testing.T) {
	r := &Report{Stages: []*Stage{soundStage("small", 1), {Size: "large"}}}
	names := missed(r)
	if _, err := json.Marshal(r); err != nil || names != nil || len(r.Checks) == 0 {
		t.Errorf("%d checks, of which %q were missed: %v", len(r.Checks), names, err)
	}
}
