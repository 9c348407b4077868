package replay

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client/clienttest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/sched/wake"
)

const (
	partitions = clienttest.Partitions

	succeeded = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED
	dead      = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD
	canceled  = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED
	skipped   = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED

	payloadRetention = 2 * time.Hour
)

// fixture is a service that leads real partitions in memory. Nothing is delivered: a
// delivery stays pending until the test ends it. It runs in a synctest bubble, so the
// service's polling takes no time, and synctest.Wait returns once it can do no more.
type fixture struct {
	*clienttest.Cluster
	t                *testing.T
	service          *Service
	project, channel ids.ID
	endpoints        map[ids.ID]*hookwheelv1.Endpoint
	published        int
	committed        wake.Signal

	// handoffsPaused leaves hand-offs in their outboxes.
	handoffsPaused atomic.Bool
	// backupRunning fails the queries that wait for the end of a backup.
	backupRunning atomic.Bool
	// notification is the last one that was drafted.
	notification atomic.Pointer[accept.Notification]

	mu sync.Mutex
	// beforeCommit, if set, returns how often a command is applied, and whether the leadership then ends.
	beforeCommit func(*record.Command) (times int, deposed bool)
}

func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{Cluster: clienttest.New(t), t: t, endpoints: map[ids.ID]*hookwheelv1.Endpoint{}, committed: wake.New()}
		f.Client.Host = f
		f.project, f.channel = f.NewID(0), f.NewID(0)
		system := f.NewID(0)
		f.Configure(routing.Update{
			Projects: []routing.ProjectSource{{ID: f.project, SystemChannel: system, JobPartitions: []uint16{0}, Message: &hookwheelv1.Project{Name: new("default")}}},
			Channels: []routing.ChannelSource{{ID: system, Project: f.project, Message: &hookwheelv1.Channel{Name: new("system"), System: true, Partition: new(uint32(1))}}},
		})
		f.service = New(Config{
			Table: f.Table, Partitions: f.Client, Clock: f.Clock, IDs: f.IDs, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
			History: &query.Reader{Partitions: f.Client, Table: f.Table, Clock: f.Clock},
			DraftNotification: func(_ ids.ID, notification accept.Notification) (*record.Command, error) {
				f.notification.Store(&notification)
				command := f.acceptance(f.NewID(1), system)
				command.GetAccept().Event.Type = notification.Type
				return command, nil
			},
		})
		var leaders sync.WaitGroup
		t.Cleanup(leaders.Wait)
		for number := range uint16(partitions) {
			leaders.Go(func() {
				for t.Context().Err() == nil {
					ctx, depose := context.WithCancel(t.Context())
					f.service.Lead(ctx, number, leader{f, number, depose})
					depose()
				}
			})
		}
		synctest.Wait()
		test(t, f)
	})
}

// leader is the Replica of one leadership.
type leader struct {
	*fixture
	number uint16
	depose func()
}

func (l leader) Read(read func(partition.Reader) error) error {
	return read(partition.Reader{Store: l.Stores[l.number]})
}

func (l leader) Commit(ctx context.Context, command *record.Command) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	times, deposed := 1, false
	if l.beforeCommit != nil {
		times, deposed = l.beforeCommit(command)
	}
	for range times {
		l.Apply(l.number, command)
	}
	l.forward()
	l.committed.Send()
	if deposed {
		l.depose()
	}
	return ctx.Err()
}

func (f *fixture) onCommit(hook func(*record.Command) (times int, deposed bool)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.beforeCommit = hook
}

// Query answers the question about backups itself, as a partition's leader does.
func (f *fixture) Query(ctx context.Context, group raftlog.GroupID, request []byte) ([]byte, error) {
	var asked record.Query
	switch err := asked.UnmarshalVT(request); {
	case err != nil || asked.GetHold() == nil:
		return f.Cluster.Query(ctx, group, request)
	case f.backupRunning.Load():
		return nil, context.DeadlineExceeded
	}
	return nil, nil
}

func (f *fixture) forward() {
	for pair := range uint16(partitions * partitions) {
		if !f.handoffsPaused.Load() {
			f.Forward(pair/partitions, pair%partitions)
		}
	}
}

func (f *fixture) resumeHandoffs() {
	f.handoffsPaused.Store(false)
	f.forward()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// endpoint adds an endpoint in a partition.
func (f *fixture) endpoint(number uint32, edits ...func(*hookwheelv1.Endpoint)) ids.ID {
	id := f.NewID(0)
	f.endpoints[id] = &hookwheelv1.Endpoint{
		Name: new(fmt.Sprint("endpoint-", len(f.endpoints))), Partition: &number, Destination: &hookwheelv1.Endpoint_Url{Url: "https://receiver.test/"},
	}
	f.edit(id, edits...)
	return id
}

func (f *fixture) edit(id ids.ID, edits ...func(*hookwheelv1.Endpoint)) {
	for _, edit := range edits {
		edit(f.endpoints[id])
	}
	f.Configure(routing.Update{Endpoints: []routing.EndpointSource{{ID: id, Project: f.project, Message: f.endpoints[id]}}})
}

func disabled(e *hookwheelv1.Endpoint) { e.Disabled = new(true) }

func ordered(e *hookwheelv1.Endpoint) { e.Ordering = hookwheelv1.Ordering_ORDERING_FIFO.Enum() }

// acceptance returns the command for an event, or for a job if the channel is zero.
func (f *fixture) acceptance(id, channel ids.ID, to ...*record.Recipient) *record.Command {
	payload, _ := (&record.Payload{Method: []byte("POST"), Body: id[:]}).MarshalVT()
	return &record.Command{Kind: &record.Command_Accept{Accept: &record.Accept{
		Project: f.project[:], Id: id[:], LastChunk: payload, Recipients: to, CatalogIndex: f.Table.Index(),
		Event: &record.Event{
			Channel: channel.Bytes(), PayloadBytes: uint32(len(payload)),
			PayloadDeadlineMs: id.Time().Add(payloadRetention).UnixMilli(), HistoryDeadlineMs: id.Time().Add(24 * time.Hour).UnixMilli(),
		},
	}}}
}

// publish stores an event in the next partition in turn, and returns it with its deliveries.
func (f *fixture) publish(to ...ids.ID) (event ids.ID, deliveries []ids.ID) {
	event = f.NewID(uint16(f.published % partitions))
	f.published++
	var recipients []*record.Recipient
	for n, id := range to {
		endpoint := f.Table.Endpoint(id)
		recipients = append(recipients, endpoint.Recipient(f.channel, new(record.Payload)))
		deliveries = append(deliveries, event.Derive(uint32(n), endpoint.Partition))
	}
	f.Apply(event.Partition(), f.acceptance(event, f.channel, recipients...))
	f.forward()
	return event, deliveries
}

// fill publishes events, and gives all their deliveries a status.
func (f *fixture) fill(count int, status hookwheelv1.DeliveryStatus, to ...ids.ID) (events []ids.ID) {
	for range count {
		event, deliveries := f.publish(to...)
		for _, id := range deliveries {
			f.end(id, status)
		}
		events = append(events, event)
	}
	return events
}

// job stores a job, and returns it with its delivery.
func (f *fixture) job() (job, delivery ids.ID) {
	job = f.NewID(0)
	f.Apply(0, f.acceptance(job, ids.ID{}, &record.Recipient{Queue: ids.ID{1}.Bytes()}))
	return job, job.Derive(0, 0)
}

// end records a delivery's first attempt, unless the status is pending.
func (f *fixture) end(delivery ids.ID, status hookwheelv1.DeliveryStatus) {
	if status != pending {
		f.Apply(delivery.Partition(), &record.Command{Kind: &record.Command_Outcome{Outcome: f.Outcome(f.project, delivery, 1, 0, status)}})
	}
}

func withStatus(statuses ...hookwheelv1.DeliveryStatus) *hookwheelv1.DeliveryFilter {
	return &hookwheelv1.DeliveryFilter{Statuses: statuses}
}

func deadLetters() *hookwheelv1.DeliveryFilter { return &hookwheelv1.DeliveryFilter{Unresolved: true} }

func withID(delivery ids.ID) *hookwheelv1.DeliveryFilter {
	return &hookwheelv1.DeliveryFilter{Ids: []string{ids.Delivery.Format(delivery)}}
}

func ofEndpoint(endpoint ids.ID) *hookwheelv1.DeliveryFilter {
	return &hookwheelv1.DeliveryFilter{Endpoints: []string{ids.Endpoint.Format(endpoint)}}
}

func madeBy(replay routing.Operation) *hookwheelv1.DeliveryFilter {
	return &hookwheelv1.DeliveryFilter{Replays: []string{ids.Replay.Format(replay.ID)}}
}

// replayOf returns a replay that has not begun. If to is zero, each delivery goes to its own recipient.
func (f *fixture) replayOf(filter *hookwheelv1.DeliveryFilter, to ids.ID) routing.Operation {
	message := &hookwheelv1.Replay{Selection: &hookwheelv1.Replay_Filter{Filter: filter}, ToEndpoint: ids.Endpoint.Format(to)}
	return routing.Operation{ID: f.NewID(0), Project: f.project, Message: message}
}

// replayOfEvents returns a replay of the published events that have any of the statuses, or of all.
func (f *fixture) replayOfEvents(to ids.ID, statuses ...hookwheelv1.EventStatus) routing.Operation {
	replay := f.replayOf(nil, to)
	filter := &hookwheelv1.EventFilter{Channels: []string{ids.Channel.Format(f.channel)}, Statuses: statuses}
	replay.Message.Selection = &hookwheelv1.Replay_EventFilter{EventFilter: filter}
	return replay
}

func (f *fixture) cancelOf(filter *hookwheelv1.DeliveryFilter) routing.Operation {
	cancel := f.replayOf(filter, ids.ID{})
	cancel.Cancels = true
	return cancel
}

func askedAt(at time.Time, operation routing.Operation) routing.Operation {
	operation.Message.CreateTime = timestamppb.New(at)
	return operation
}

// begin lists operations in the table, and returns once the leaders are done or must wait.
func (f *fixture) begin(operations ...routing.Operation) {
	f.Configure(routing.Update{Operations: operations})
	synctest.Wait()
}

func (f *fixture) state(operation routing.Operation) State {
	f.t.Helper()
	states, err := f.service.States(f.t.Context(), f.project, []ids.ID{operation.ID})
	must(f.t, err)
	return states[0]
}

// await returns an operation's state once it meets a condition, and the leaders are done or must wait.
func (f *fixture) await(operation routing.Operation, condition func(State) bool) State {
	f.t.Helper()
	for !condition(f.state(operation)) {
		select {
		case <-f.committed:
		case <-time.After(time.Minute):
			f.t.Fatalf("the operation is stuck at %+v", f.state(operation))
		}
	}
	synctest.Wait()
	return f.state(operation)
}

func (f *fixture) awaitCreated(replay routing.Operation, count uint64) {
	f.t.Helper()
	f.await(replay, func(s State) bool { return s.Counts.GetCreated() >= count })
}

// awaitEnding checks an operation's final counts, unless want is nil.
func (f *fixture) awaitEnding(operation routing.Operation, want *record.Counts) *record.Ending {
	f.t.Helper()
	ending := f.await(operation, func(s State) bool { return s.Ending != nil }).Ending
	if want != nil && !proto.Equal(ending.Counts, want) {
		f.t.Fatalf("it ended with {%v}, want {%v}", ending.Counts, want)
	}
	return ending
}

// run carries out an operation, and checks its counts.
func (f *fixture) run(operation routing.Operation, want *record.Counts) {
	f.t.Helper()
	f.begin(operation)
	f.awaitEnding(operation, want)
}

// previewAndRun also checks that a dry run of a replay gives the same counts.
func (f *fixture) previewAndRun(replay routing.Operation, want *record.Counts) {
	f.t.Helper()
	got, err := f.service.DryRun(f.t.Context(), &routing.Operation{Project: f.project, Message: proto.CloneOf(replay.Message)})
	must(f.t, err)
	shown := proto.CloneOf(replay.Message)
	if showCounts(shown, want); !proto.Equal(got, shown) {
		f.t.Errorf("the dry run gives {%v}, want {%v}", got, want)
	}
	f.run(replay, want)
}

// list returns the matching deliveries, oldest first.
func (f *fixture) list(filter *hookwheelv1.DeliveryFilter) []*hookwheelv1.Delivery {
	f.t.Helper()
	scope := query.Scope{Project: f.project, Endpoints: parse(ids.Endpoint, filter.Endpoints)}
	page, err := f.service.History.Deliveries(f.t.Context(), scope, filter, query.Paging{Size: 10_000})
	must(f.t, err)
	slices.Reverse(page.Items)
	return page.Items
}

func (f *fixture) requireCount(filter *hookwheelv1.DeliveryFilter, want int) {
	f.t.Helper()
	if got := len(f.list(filter)); got != want {
		f.t.Fatalf("%d deliveries match {%v}, want %d", got, filter, want)
	}
}

// lane returns the events of a replay's deliveries, in the order in which an ordered endpoint gets them.
func (f *fixture) lane(replay routing.Operation) (events []ids.ID) {
	f.t.Helper()
	for next, _ := ids.Delivery.Parse(f.list(madeBy(replay))[0].Id); !next.IsZero(); {
		delivery, err := partition.Reader{Store: f.Stores[next.Partition()]}.Delivery(f.project, next)
		must(f.t, err)
		events, next = append(events, ids.FromBytes(delivery.Event)), ids.FromBytes(delivery.LaneNext)
	}
	return events
}

// keysUnder counts the keys with a prefix in all partitions.
func (f *fixture) keysUnder(prefix []byte) (count int) {
	f.t.Helper()
	for _, store := range f.Stores {
		must(f.t, partition.Reader{Store: store}.Scan(prefix, keys.End(prefix), func(_, _ []byte) (bool, error) {
			count++
			return true, nil
		}))
	}
	return count
}
