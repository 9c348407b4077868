package quota

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

var project = ids.ID{1}

// cluster is some nodes' limiters, and the one partition that counts what they admit.
type cluster struct {
	t     *testing.T
	clock *clock.Manual
	nodes []*Limiter
	usage record.Usage
	down  bool
	// leaderless makes a second partition, which counts nothing, fail to answer.
	leaderless bool
}

func newCluster(t *testing.T, nodes int, settings *hookwheelv1.Project) *cluster {
	c := &cluster{t: t, clock: clock.NewManual(time.Date(2027, 1, 31, 23, 30, 0, 0, time.UTC))}
	table := routing.NewTable()
	for range nodes {
		c.nodes = append(c.nodes, New(table, c.clock, func(_ context.Context, partition uint16, _ *record.UsageQuery) (*record.UsageDays, error) {
			if c.down || partition == 1 && c.leaderless {
				return nil, errors.New("no leader")
			}
			if partition == 1 {
				return new(record.UsageDays), nil
			}
			return &record.UsageDays{Days: []*record.UsageDay{{Project: project[:], Usage: &c.usage}}}, nil
		}))
	}
	settings.Name = new("shop")
	err := table.Apply(routing.Update{Index: 1, Partitions: 2, Projects: []routing.ProjectSource{{ID: project, Message: settings}}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *cluster) submit(node, traffic int) error {
	err := c.nodes[node].Account(project).Admit(traffic)
	if err == nil {
		c.usage.Events++
		c.usage.TrafficBytes += uint64(traffic)
	}
	return err
}

func (c *cluster) refresh() {
	for _, node := range c.nodes {
		node.refresh(c.t.Context(), *node.accounts.Load())
	}
}

// offer spreads submissions over the nodes for some seconds, and returns how many were admitted.
func (c *cluster) offer(perSecond, seconds int) (admitted int) {
	for range seconds {
		for n := range perSecond {
			c.clock.Advance(time.Second / time.Duration(perSecond))
			if c.submit(n%len(c.nodes), 0) == nil {
				admitted++
			}
		}
		c.refresh()
	}
	return admitted
}

func TestTheRateIsKeptAcrossNodes(t *testing.T) {
	const limit, seconds = 100, 120
	for _, nodes := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			c := newCluster(t, nodes, &hookwheelv1.Project{IngestLimitPerSecond: new(float64(limit))})
			c.usage.Events = 1_000_000 // Earlier in the month.
			c.refresh()
			for _, c.down = range []bool{false, true, false} {
				if admitted := c.offer(95, 10); admitted != 950 {
					t.Fatalf("below the limit, %d of 950 were admitted", admitted)
				}
			}
			excess := c.offer(2000, seconds) - limit*seconds
			if math.Abs(float64(excess)) > float64(2*nodes*limit) {
				t.Fatalf("%d more than the limit were admitted", excess)
			}
		})
	}
}

func TestTrafficIsCountedOnceAndOnlyThisMonth(t *testing.T) {
	c := newCluster(t, 2, &hookwheelv1.Project{MonthlyTrafficLimitBytes: new(int64(100))})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(c.submit(0, 60))
	c.refresh()
	must(c.nodes[0].Account(project).Admit(500))
	c.nodes[0].Account(project).Retract(500)
	must(c.submit(0, 39))
	must(c.submit(0, 1))
	if limit, _ := errors.AsType[*event.LimitError](c.submit(0, 1)); limit == nil || limit.RetryAfter != 30*time.Minute {
		t.Fatalf("at the limit: %+v, want a refusal until the month ends", limit)
	}
	c.refresh()
	c.down = true
	if c.refresh(); c.submit(1, 1) == nil {
		t.Fatal("the other node admits more")
	}
	c.clock.Advance(30 * time.Minute)
	must(c.submit(1, 1))
}

func TestAProjectWithoutLimitsHasNoAccount(t *testing.T) {
	if account := newCluster(t, 1, &hookwheelv1.Project{}).nodes[0].Account(project); account != nil || account.Admit(1) != nil {
		t.Fatal("it has one, or is refused")
	}
}

// surplus offers a load that keeps changing, to nodes that refresh at different moments. It
// returns the most that any span of time admitted beyond the limit, in seconds' worth.
func (c *cluster) surplus(random *rand.Rand, limit, seconds int) (most float64) {
	const stepsPerSecond = 50
	phases, loads := make([]int, len(c.nodes)), make([]int, len(c.nodes))
	for node := range phases {
		phases[node] = random.IntN(stepsPerSecond)
	}
	over := 0.0
	for step := range seconds * stepsPerSecond {
		c.clock.Advance(time.Second / stepsPerSecond)
		over = max(over-1.0/stepsPerSecond, 0)
		for node, limiter := range c.nodes {
			if random.IntN(8*stepsPerSecond) == 0 {
				loads[node] = []int{0, 0, 1, 2 * limit}[random.IntN(4)]
			}
			for n := 0; n < loads[node] && c.submit(node, 0) == nil; n++ {
				over += 1 / float64(limit)
			}
			if step%stepsPerSecond == phases[node] {
				limiter.refresh(c.t.Context(), *limiter.accounts.Load())
			}
		}
		most = max(most, over)
	}
	return most
}

func TestTheSurplusIsAsDocumented(t *testing.T) {
	const limit = 100
	for nodes, allowed := range map[int]float64{1: 1, 3: 2 * 3, 5: 2 * 5} {
		for seed := range uint64(10) {
			c := newCluster(t, nodes, &hookwheelv1.Project{IngestLimitPerSecond: new(float64(limit))})
			c.leaderless = seed%2 == 1
			if surplus := c.surplus(rand.New(rand.NewPCG(seed, 0)), limit, 120); surplus > allowed+0.01 {
				t.Errorf("seed %d: %d nodes admitted a surplus of %.2f seconds' worth, and %v is documented", seed, nodes, surplus, allowed)
			}
		}
	}
}

func TestIdlePartitionsAreSeldomAsked(t *testing.T) {
	c := newCluster(t, 1, &hookwheelv1.Project{IngestLimitPerSecond: new(10.0)})
	node, source := c.nodes[0], c.nodes[0].source
	var asked [2]int
	node.source = func(ctx context.Context, partition uint16, query *record.UsageQuery) (*record.UsageDays, error) {
		asked[partition]++
		return source(ctx, partition, query)
	}
	applied := [2]uint64{1, 1}
	node.Applied = func(partition uint16) uint64 { return applied[partition] }
	const rounds = 2 * int(recheckInterval/refreshInterval)
	for range rounds {
		applied[0]++
		c.refresh()
		c.clock.Advance(refreshInterval)
	}
	if want := [2]int{rounds, 2}; asked != want {
		t.Errorf("the busy and the idle partition were asked %v times, want %v", asked, want)
	}
}
