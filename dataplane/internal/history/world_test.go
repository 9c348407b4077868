package history

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	partitions = 3

	queued  = hookwheelv1.StatusReason_STATUS_REASON_QUEUED
	backoff = hookwheelv1.StatusReason_STATUS_REASON_BACKOFF
	handoff = hookwheelv1.StatusReason_STATUS_REASON_HANDOFF
)

// world is real partition machines with no Raft or dispatcher: the test commits
// every command, and says when hand-offs arrive. It is its client's Host.
type world struct {
	t        *testing.T
	clock    *clock.Manual
	ids      ids.Generator
	table    *routing.Table
	client   *Client
	local    *Local
	stores   [partitions]*pebble.DB
	machines [partitions]*partition.Machine
	down     [partitions]bool

	queries, keysRead atomic.Int64
}

// home is a channel or an endpoint, and its partition.
type home struct {
	project, id ids.ID
	partition   uint16
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func newWorld(t *testing.T) *world {
	w := &world{t: t, clock: clock.NewManual(time.UnixMilli(1_800_000_000_000)), table: routing.NewTable()}
	w.client = &Client{Host: w, Table: w.table, Clock: w.clock}
	w.local = &Local{Table: w.table, Clock: w.clock, WhyWaiting: func(_, _ ids.ID, d *record.Delivery) hookwheelv1.StatusReason {
		if d.DueMs != 0 {
			return backoff
		}
		return queued
	}}
	w.local.InFlight = func(uint16, ids.ID) int { return 0 }
	for number := range uint16(partitions) {
		store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), DisableWAL: true, Logger: quietLogger{pebble.DefaultLogger}})
		must(t, err)
		t.Cleanup(func() { must(t, store.Close()) })
		w.stores[number], w.machines[number] = store, partition.NewMachine(number)
	}
	w.configure(routing.Update{Partitions: partitions})
	return w
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) configure(update routing.Update) {
	update.Index = w.table.Index() + 1
	must(w.t, w.table.Apply(update))
}

func (w *world) newID(number uint16) ids.ID { return w.ids.New(w.clock.Now(), number) }

func (w *world) nowMS() int64 { return w.clock.Now().UnixMilli() }

func (w *world) project() ids.ID {
	id := w.newID(0)
	w.configure(routing.Update{Projects: []routing.ProjectSource{{ID: id, JobPartitions: []uint16{0}, Message: &hookwheelv1.Project{Name: new(fmt.Sprintf("p%x", id))}}}})
	return id
}

func tokenOf(channel ids.ID) string { return fmt.Sprintf("token%x", channel) }

func (w *world) channel(project ids.ID, number uint16) home {
	id := w.newID(0)
	message := &hookwheelv1.Channel{Name: new(fmt.Sprintf("c%x", id)), Partition: new(uint32(number))}
	w.configure(routing.Update{Channels: []routing.ChannelSource{{ID: id, Project: project, Token: tokenOf(id), Message: message}}})
	return home{project, id, number}
}

func (w *world) endpoint(project ids.ID, number uint16) home {
	id := w.newID(0)
	message := &hookwheelv1.Endpoint{Name: new(fmt.Sprintf("e%x", id)), Partition: new(uint32(number)), Destination: &hookwheelv1.Endpoint_Url{Url: "https://receiver.test/"}}
	w.configure(routing.Update{Endpoints: []routing.EndpointSource{{ID: id, Project: project, Message: message}}})
	return home{project, id, number}
}

func (w *world) Query(_ context.Context, group raftlog.GroupID, request []byte) ([]byte, error) {
	number := uint16(group - 1)
	if w.queries.Add(1); w.down[number] {
		return nil, raftlog.ErrNoLeader
	}
	return w.view(number).answer(request)
}

func (w *world) view(number uint16) View {
	return View{Local: w.local, Partition: number, NowMS: w.nowMS(), Store: partition.Reader{Store: countingStore{w.stores[number], &w.keysRead}}}
}

func (w *world) Propose(_ context.Context, group raftlog.GroupID, command []byte) ([]byte, error) {
	return w.applyEncoded(uint16(group-1), []raftlog.Command{{Data: command}}), nil
}

// countingStore counts the keys that are read, by look-up or by iterator.
type countingStore struct {
	*pebble.DB
	keys *atomic.Int64
}

func (s countingStore) Get(key []byte) ([]byte, io.Closer, error) {
	s.keys.Add(1)
	return s.DB.Get(key)
}

func (s countingStore) NewIter(options *pebble.IterOptions) (*pebble.Iterator, error) {
	var counted pebble.IterOptions
	if options != nil {
		counted = *options
	}
	counted.SkipPoint = func([]byte) bool {
		s.keys.Add(1)
		return false
	}
	return s.DB.NewIter(&counted)
}

// apply commits commands, and returns the result of the last.
func (w *world) apply(number uint16, commands ...*record.Command) []byte {
	entries := make([]raftlog.Command, len(commands))
	for i, command := range commands {
		entries[i].Data = command.Encode()
	}
	return w.applyEncoded(number, entries)
}

func (w *world) applyEncoded(number uint16, entries []raftlog.Command) []byte {
	batch := w.stores[number].NewBatch()
	defer batch.Close()
	must(w.t, w.machines[number].Apply(w.stores[number], batch, entries))
	must(w.t, batch.Commit(pebble.NoSync))
	return entries[len(entries)-1].Result
}

// handOver applies all of one partition's hand-offs to another.
func (w *world) handOver(source, target uint16) {
	handoffs := &record.Handoffs{Source: uint32(source), First: 1}
	must(w.t, partition.Reader{Store: w.stores[source]}.Scan(keys.Handoff(nil, target, 0), keys.Handoff(nil, target+1, 0), func(_, value []byte) (bool, error) {
		command := new(record.Command)
		handoffs.Commands = append(handoffs.Commands, command)
		return true, command.UnmarshalVT(value)
	}))
	w.apply(target, &record.Command{Kind: &record.Command_Handoffs{Handoffs: handoffs}})
}

// acceptance returns the command for an event whose payload lasts an hour and
// whose history lasts two. A channel with no id makes it a job.
func acceptance(id ids.ID, channel home, payload *record.Payload, to ...home) *record.Accept {
	encoded, _ := payload.MarshalVT()
	accept := &record.Accept{Project: channel.project[:], Id: id[:], LastChunk: encoded, Event: &record.Event{
		Channel:           channel.id.Bytes(),
		Method:            string(payload.Method),
		BodyBytes:         uint32(len(payload.Body)),
		PayloadBytes:      uint32(len(encoded)),
		PayloadDeadlineMs: id.Time().Add(time.Hour).UnixMilli(),
		HistoryDeadlineMs: id.Time().Add(2 * time.Hour).UnixMilli(),
	}}
	for _, endpoint := range to {
		accept.Recipients = append(accept.Recipients, recipient(endpoint))
	}
	return accept
}

func recipient(endpoint home) *record.Recipient {
	return &record.Recipient{Queue: endpoint.id[:], Partition: uint32(endpoint.partition)}
}

func post() *record.Payload { return &record.Payload{Method: []byte("POST"), Body: []byte("{}")} }

func accepting(accept *record.Accept) *record.Command {
	return &record.Command{Kind: &record.Command_Accept{Accept: accept}}
}

func (w *world) publish(channel home, payload *record.Payload, to ...home) ids.ID {
	id := w.newID(channel.partition)
	w.apply(channel.partition, accepting(acceptance(id, channel, payload, to...)))
	return id
}

// outcome returns the command for an attempt that has just got a status code.
func (w *world) outcome(project, delivery ids.ID, number, code int, status hookwheelv1.DeliveryStatus) *record.Outcome {
	outcome := &record.Outcome{
		Project: project[:], Delivery: delivery[:], Number: uint32(number), Status: status, TimeMs: w.nowMS() + 1,
		Attempt: &record.Attempt{StartUs: w.clock.Now().UnixMicro(), DurationUs: int64(code), StatusCode: uint32(code)},
	}
	if status != succeeded {
		outcome.Attempt.ErrorClass = hookwheelv1.ErrorClass_ERROR_CLASS_STATUS
	}
	if status == dead {
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED
	}
	return outcome
}

func recording(outcome *record.Outcome) *record.Command {
	return &record.Command{Kind: &record.Command_Outcome{Outcome: outcome}}
}

// readAll follows a list to its end.
func readAll[T any](t *testing.T, size int, read func(Paging) (Page[T], error)) (all []T) {
	t.Helper()
	for paging := (Paging{Size: size}); ; {
		page, err := read(paging)
		must(t, err)
		if len(page.Items) > size {
			t.Fatalf("a page of %d has %d items", size, len(page.Items))
		}
		if all = append(all, page.Items...); page.Next.IsZero() {
			return all
		}
		if !paging.Before.IsZero() && page.Next.Compare(paging.Before) >= 0 {
			t.Fatalf("the page before %x leads to %x", paging.Before, page.Next)
		}
		paging.Before = page.Next
	}
}
