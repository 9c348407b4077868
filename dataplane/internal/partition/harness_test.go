package partition

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	pending   = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING
	succeeded = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED
	dead      = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD
	canceled  = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED
	skipped   = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED
)

var (
	project = ids.ID{1}
	channel = ids.ID{2}
	epoch   = time.UnixMilli(1_800_000_000_000)
)

// testReplica is a machine on its own store, which remembers its log.
type testReplica struct {
	Reader
	t       *testing.T
	number  uint16
	db      *pebble.DB
	machine *Machine
	log     [][]byte
}

func newTestReplica(t *testing.T, number uint16) *testReplica {
	t.Helper()
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), DisableWAL: true})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return &testReplica{Reader: Reader{db}, t: t, number: number, db: db, machine: NewMachine(number)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *testReplica) applyEncoded(encoded ...[]byte) []raftlog.Command {
	r.t.Helper()
	commands := make([]raftlog.Command, len(encoded))
	for i, data := range encoded {
		commands[i].Data = data
	}
	batch := r.db.NewBatch()
	r.machine.Following = len(commands)%2 == 0 // It must make no difference.
	must(r.t, r.machine.Apply(r.db, batch, commands))
	must(r.t, batch.Commit(pebble.NoSync))
	r.log = append(r.log, encoded...)
	return commands
}

func (r *testReplica) apply(command *record.Command) (result []byte) {
	r.t.Helper()
	return r.applyEncoded(command.Encode())[0].Result
}

func (r *testReplica) delivery(id ids.ID) *record.Delivery {
	r.t.Helper()
	delivery, err := r.Delivery(project, id)
	must(r.t, err)
	return delivery
}

// contents returns every key and value from start on.
func (r *testReplica) contents(start, end []byte) map[string]string {
	r.t.Helper()
	all := map[string]string{}
	must(r.t, r.Scan(start, end, func(key, value []byte) (bool, error) {
		all[string(key)] = string(value)
		return true, nil
	}))
	return all
}

// requireSameAfterReplay feeds the log to a new replica in other groups, with
// restarts and flushes between them.
func (r *testReplica) requireSameAfterReplay(random *rand.Rand) {
	r.t.Helper()
	other := newTestReplica(r.t, r.number)
	for log := r.log; len(log) > 0; {
		n := min(1+random.IntN(60), len(log))
		other.applyEncoded(log[:n]...)
		log = log[n:]
		if random.IntN(4) == 0 {
			must(r.t, other.db.Flush())
			other.machine = NewMachine(r.number)
			must(r.t, other.machine.Load(other.db, 0))
		}
	}
	requireSame(r.t, fmt.Sprintf("a replica of partition %d", r.number), other.contents(nil, nil), r.contents(nil, nil))
}

func requireSame(t *testing.T, what string, got, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if other, found := got[key]; !found || other != value {
			t.Fatalf("%s: key %q is %q (found: %v), want %q", what, key, other, found, value)
		}
	}
	for key := range got {
		if _, found := want[key]; !found {
			t.Fatalf("%s: key %q should not exist", what, key)
		}
	}
}

func acceptCommand(id ids.ID, key, payload string, recipients ...*record.Recipient) *record.Command {
	return &record.Command{Kind: &record.Command_Accept{Accept: &record.Accept{
		Project: project[:],
		Id:      id[:],
		Event: &record.Event{
			Channel:           channel[:],
			IdempotencyKey:    key,
			PayloadDeadlineMs: id.Time().Add(time.Hour).UnixMilli(),
			HistoryDeadlineMs: id.Time().Add(2 * time.Hour).UnixMilli(),
			PayloadBytes:      uint32(len(payload)),
		},
		LastChunk:   []byte(payload),
		ContentHash: []byte(payload),
		Recipients:  recipients,
	}}}
}

func outcomeCommand(id ids.ID, number int, status hookwheelv1.DeliveryStatus) *record.Command {
	attempt := &record.Attempt{StartUs: id.Time().UnixMicro(), DurationUs: 5}
	if status != succeeded {
		attempt.ErrorClass = hookwheelv1.ErrorClass_ERROR_CLASS_STATUS
	}
	return &record.Command{Kind: &record.Command_Outcome{Outcome: &record.Outcome{
		Project: project[:], Delivery: id[:], Number: uint32(number), Attempt: attempt, Details: []byte("details"),
		Status: status, TimeMs: id.UnixMilli() + int64(number),
	}}}
}

func cancelCommand(id ids.ID) *record.Command {
	return &record.Command{Kind: &record.Command_End{End: &record.End{Project: project[:], Deliveries: [][]byte{id[:]}, Status: canceled}}}
}
