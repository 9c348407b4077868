package partition_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/partitiontest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/raftlog"
)

// addParts gives a message an empty one in each field that takes any, so many levels deep.
func addParts(message protoreflect.Message, depth int) {
	fields := message.Descriptor().Fields()
	for i := 0; depth > 0 && i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			addParts(message.Mutable(field).List().AppendMutable().Message(), depth-1)
		default:
			addParts(message.Mutable(field).Message(), depth-1)
		}
	}
}

// emptyCommands returns every kind of command with more and more of its parts.
func emptyCommands() (commands []*record.Command) {
	kinds := new(record.Command).ProtoReflect().Descriptor().Fields()
	for i := range kinds.Len() {
		for depth := range 3 {
			command := new(record.Command)
			addParts(command.ProtoReflect().Mutable(kinds.Get(i)).Message(), depth)
			commands = append(commands, command)
		}
	}
	return commands
}

// writesOf applies commands on a new machine, and returns the last write of each key. It commits nothing.
func writesOf(db *pebble.DB, encoded ...[]byte) (map[string]string, error) {
	machine, batch := partition.NewMachine(0), db.NewBatch()
	defer batch.Close()
	commands := make([]raftlog.Command, len(encoded))
	for i, data := range encoded {
		commands[i].Data = data
	}
	if err := errors.Join(machine.Load(db, 0), machine.Apply(db, batch, commands)); err != nil {
		return nil, err
	}
	writes := map[string]string{}
	for reader := batch.Reader(); ; {
		kind, key, value, ok, err := reader.Next()
		if !ok {
			return writes, err
		}
		writes[string(key)] = fmt.Sprint(kind, " ", string(value))
	}
}

// Whatever a log contains, no replica panics, and either all refuse it or all write the same.
func FuzzCommands(f *testing.F) {
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), DisableWAL: true})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = db.Close() })
	event := ids.Floor(epoch)
	accept := func(id ids.ID) *record.Command {
		return acceptCommand(id, "key", "payload",
			&record.Recipient{Queue: endpointID(0).Bytes(), Lane: []byte{1}}, &record.Recipient{Queue: endpointID(1).Bytes(), Partition: 1})
	}
	first, delivery := accept(event).Encode(), event.Derive(0, 0)
	for _, seed := range append(emptyCommands(), accept(event.Derive(9, 0)), outcomeCommand(delivery, 1, pending), outcomeCommand(delivery, 1, dead)) {
		f.Add(seed.Encode(), cancelCommand(delivery).Encode())
	}
	f.Fuzz(func(t *testing.T, second, third []byte) {
		want, refusal := writesOf(db, first, second, third)
		got, err := writesOf(db, first, second, third)
		if (err == nil) != (refusal == nil) {
			t.Fatalf("one replica says %v, and another %v", refusal, err)
		}
		partitiontest.RequireSame(t, "another replica", got, want)
	})
}

func TestAnIncompleteCommandStopsTheReplica(t *testing.T) {
	bare := &record.Command{Kind: &record.Command_Accept{Accept: &record.Accept{}}}
	handedOff := &record.Command{Kind: &record.Command_Handoffs{Handoffs: &record.Handoffs{First: 1, Commands: []*record.Command{bare}}}}
	for _, command := range []*record.Command{bare, handedOff, sweepCommand(&record.Sweep{Keys: [][]byte{nil}})} {
		if _, err := writesOf(newTestReplica(t, 0).DB, command.Encode()); !errors.Is(err, partition.ErrIncompleteCommand) {
			t.Errorf("%v: got %v", command, err)
		}
	}
}
