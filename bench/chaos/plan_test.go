package chaos

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/history"
)

func scheduled(seed uint64, count int) (names []string) {
	for _, kind := range schedule(seed, kinds(), count) {
		names = append(names, kind.name)
	}
	return names
}

func TestTheScheduleFollowsFromTheSeed(t *testing.T) {
	if !slices.Equal(scheduled(1, 100), scheduled(1, 100)) || slices.Equal(scheduled(1, 100), scheduled(2, 100)) {
		t.Error("want the same faults from the same seed, and others from another")
	}
	first := scheduled(3, DefaultConfig().Faults)
	if !slices.Equal(slices.Sorted(slices.Values(first)), slices.Sorted(slices.Values(KindNames()))) {
		t.Errorf("a default run has %v; want each kind once", first)
	}
}

func TestSpoilChangesOneFileOfTheKind(t *testing.T) {
	original := bytes.Repeat([]byte("x"), 100)
	for seed := range uint64(20) {
		dir := t.TempDir()
		for _, name := range []string{"1.sst", "2.log"} {
			if err := os.WriteFile(filepath.Join(dir, name), original, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		harm, err := spoil(rand.New(rand.NewPCG(seed, 0)), dir, []string{".sst"})
		table, _ := os.ReadFile(filepath.Join(dir, "1.sst"))
		log, _ := os.ReadFile(filepath.Join(dir, "2.log"))
		if err != nil || bytes.Equal(table, original) || !bytes.Equal(log, original) {
			t.Errorf("seed %d: %q, %v; want the table changed and the log as it was", seed, harm, err)
		}
	}
}

func TestAStopIsClearOnlyIfItNamesTheCauseWithoutAStackDump(t *testing.T) {
	for log, want := range map[string]bool{
		"ERROR 000012.sst is damaged\n": true, "ERROR unexpected EOF\n": false, "": false,
		"INFO ready\npanic: damaged block\n\ngoroutine 7 [running]:\n": false,
	} {
		if explains(log, "damaged") != want {
			t.Errorf("explains(%q) is not %t", log, want)
		}
	}
}

func TestASlowRecoveryFailsARunThatSetsALimit(t *testing.T) {
	for limit, fails := range map[time.Duration]bool{0: false, 2 * time.Second: true, 4 * time.Second: false} {
		var report Report
		report.addRecoveries([]history.Recovery{{Acceptance: time.Second, Delivery: 3 * time.Second}}, limit)
		if err := report.Failure(); (err != nil) != fails {
			t.Errorf("with a limit of %s: %v", limit, err)
		}
	}
}

func TestALongRunHasEveryKindManyTimes(t *testing.T) {
	counts := map[string]int{}
	for _, kind := range scheduleUpgrade(1, kinds(), 300) {
		counts[kind.name]++
	}
	for _, name := range append(KindNames(), "switch-version") {
		if counts[name] < 5 {
			t.Errorf("%s comes %d times in 300 faults", name, counts[name])
		}
	}
}

func TestKindsThatNeedTheNewBinaryWaitForTheUpgrade(t *testing.T) {
	for _, count := range []int{3, 4, 18, 300} {
		plan := scheduleUpgrade(uint64(count), kinds(), count)
		mixed, upgraded := plan[:count/3], plan[count/3:]
		if len(plan) != count || mixed[0].name != "switch-version" || upgraded[0].name != "finish-upgrade" {
			t.Errorf("%d faults: %d planned, with %s first and %s after a third", count, len(plan), mixed[0].name, upgraded[0].name)
		}
		if slices.ContainsFunc(mixed, func(k kind) bool { return k.newOnly }) ||
			slices.ContainsFunc(upgraded, func(k kind) bool { return k.name == "switch-version" }) {
			t.Errorf("%d faults: a kind comes on the wrong side of the upgrade", count)
		}
	}
}
