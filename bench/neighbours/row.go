package neighbours

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/neighbours/internal/loud"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	warmup = time.Second
	// rowAllowance is the time that a row has besides its windows, most of it for filling a history.
	rowAllowance = 30 * time.Minute

	alonePhase, besidePhase = "alone", "beside"
)

// rowRun measures one row.
type rowRun struct {
	Config
	scenario
	seed   uint64
	layout gateway.Config
	row    *Row

	node       *gateway.Node
	quiet      *quietSender
	neighbours []*loud.Process
}

func (r *rowRun) run(ctx context.Context) error {
	return trial.WithHookwheel(ctx, r.layout, func(cluster *gateway.Cluster) error {
		ctx, cancel := context.WithTimeout(ctx, rowAllowance+r.Alone+r.Duration+4*r.Drain)
		defer cancel()
		ctx, stop := gateway.Watch(ctx, cluster.Nodes)
		defer stop()
		r.node = cluster.Nodes[0]
		defer r.silence()
		err := r.measure(ctx)
		return cmp.Or(context.Cause(ctx), err)
	})
}

func (r *rowRun) measure(ctx context.Context) error {
	channel, err := loud.NewChannel(ctx, r.node.Client, "quiet", nil)
	if err != nil {
		return err
	}
	if r.quiet, err = newQuietSender(r.seed, r.node.DataURL()+channel.IngestPath); err != nil {
		return err
	}
	defer r.quiet.close()
	if r.row.Alone, err = r.phase(ctx, channel, alonePhase, r.Alone); err != nil {
		return err
	}
	for _, kind := range r.kinds {
		if err := r.prepare(ctx, channel, kind); err != nil {
			return err
		}
	}
	if r.row.Beside, err = r.phase(ctx, channel, besidePhase, r.Duration); err != nil {
		return err
	}
	usage, err := r.node.Process().Usage()
	r.row.PeakRSSBytes = usage.PeakRSSBytes
	return err
}

func measuredType(phase string) string { return phase + ".measured" }

// phase measures the quiet sender beside the neighbours that are prepared. It has an endpoint of
// its own, which is newer than theirs and so comes last wherever a node goes by age.
func (r *rowRun) phase(ctx context.Context, channel loud.Channel, name string, window time.Duration) (result Phase, err error) {
	endpoint := channel.Endpoint(name, r.quiet.receiver.URL(0), name+".*")
	for _, kind := range r.kinds {
		if kind.QuietFilter != "" {
			endpoint.Filter = &kind.QuietFilter
		}
		if kind.QuietTransform != "" {
			endpoint.Transform = &kind.QuietTransform
		}
	}
	if _, err := r.node.Client.CreateEndpoint(ctx, endpoint); err != nil {
		return result, err
	}
	if warm := r.quiet.offer(ctx, name+".warmup", warmup, r.Drain); warm.faults() > 0 {
		return result, fmt.Errorf("%d events of the warm-up went wrong before any neighbour started: %s", warm.faults(), cmp.Or(warm.FirstProblem, "they did not arrive intact"))
	}
	for _, neighbour := range r.neighbours {
		if err := neighbour.Start(ctx); err != nil {
			return result, err
		}
	}
	var watchers errgroup.Group
	watchers.Go(func() error {
		result.Health = probe(ctx, r.node.DataURL(), window)
		return nil
	})
	watchers.Go(func() error { return r.readNoise(ctx, window) })
	result.Events = r.quiet.offer(ctx, measuredType(name), window, r.Drain)
	err = watchers.Wait()
	r.silence()
	return result, errors.Join(err, r.countSkipped(ctx, name, &result.Events))
}

// countSkipped finds out how many of the events that did not arrive were skipped.
func (r *rowRun) countSkipped(ctx context.Context, endpoint string, events *Events) error {
	if events.Lost == 0 {
		return nil
	}
	skipped := &hookwheelv1.DeliveryFilter{Endpoints: []string{endpoint}, Statuses: []hookwheelv1.DeliveryStatus{hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED}}
	return r.node.Client.EachDelivery(ctx, skipped, func(delivery *hookwheelv1.Delivery) error {
		// The node may also have skipped events whose requests failed.
		events.Skipped, events.Lost = events.Skipped+1, max(0, events.Lost-1)
		events.FirstProblem = cmp.Or(events.FirstProblem, "skipped: "+delivery.GetStatusDetail())
		return nil
	})
}

// prepare starts a neighbour's process, which stays quiet for now.
func (r *rowRun) prepare(ctx context.Context, quiet loud.Channel, kind loud.Kind) (err error) {
	plan := loud.Plan{
		Kind: kind.Name, Size: r.sizeOf(kind), Placement: min(r.placement, kind.Closest), History: r.History, Seed: r.seed + 1,
		DataAddr: r.node.DataAddr, ControlAddr: r.node.ControlAddr, Quiet: quiet, QuietType: measuredType(besidePhase),
	}
	if plan.Key, err = r.admit(ctx, kind.Name, plan.Placement); err != nil {
		return fmt.Errorf("make a project and key for neighbour %s: %w", kind.Name, err)
	}
	process, err := loud.Prepare(ctx, r.NeighbourCommand, r.layout.Dir, plan)
	if err != nil {
		return err
	}
	r.neighbours = append(r.neighbours, process)
	r.row.Neighbours = append(r.row.Neighbours, Neighbour{Name: kind.Name, Size: plan.Size, evidence: kind.Evidence})
	return nil
}

// admit makes a neighbour's key, and its project if it has one of its own.
func (r *rowRun) admit(ctx context.Context, name string, placement loud.Placement) (key string, err error) {
	project := "default"
	if placement == loud.OtherProject {
		project = name
		request := &hookwheelv1.CreateProjectRequest{Project: &hookwheelv1.Project{Name: &name, Egress: gateway.LoopbackEgress()}}
		if _, err := r.node.Client.Projects.CreateProject(ctx, request); err != nil {
			return "", err
		}
	}
	response, err := r.node.Client.Keys.CreateKey(ctx, &hookwheelv1.CreateKeyRequest{
		Project: project, Key: &hookwheelv1.Key{Name: &name, Role: hookwheelv1.Role_ROLE_OPERATOR.Enum()},
	})
	return response.GetToken(), err
}

// readNoise notes what each neighbour has done by the end of the window.
func (r *rowRun) readNoise(ctx context.Context, window time.Duration) error {
	err := gateway.Sleep(ctx, window)
	for i := 0; i < len(r.neighbours) && err == nil; i++ {
		r.row.Neighbours[i].Noise, err = r.neighbours[i].Noise(ctx)
	}
	return err
}

func (r *rowRun) silence() {
	for _, neighbour := range r.neighbours {
		neighbour.Close()
	}
}
