package record

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

type stored interface {
	proto.Message
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}

// What the fast decoder reads survives being stored again, and the fast encoder agrees with the standard one.
func FuzzRecords(f *testing.F) {
	for _, seed := range []stored{
		&Event{Channel: ids.ID{1}.Bytes(), IdempotencyKey: "key", PayloadDeadlineMs: -1, Recipients: make([]byte, recipientBytes+1)},
		&Delivery{Event: ids.ID{2}.Bytes(), Attempts: []*Attempt{{StartUs: 1, StatusCode: 503, Error: "busy"}, {}}},
		&Queue{Pending: 1, Causes: []*Cause{{Code: 1, Count: 2}}},
		&Payload{Body: []byte("\x00\xff")},
		&Activity{Accepted: 1, AttemptDurations: []uint64{0, 1 << 63}},
		&Command{Kind: &Command_Handoffs{Handoffs: &Handoffs{Commands: []*Command{{Kind: &Command_Tally{Tally: &Tally{Dead: 1}}}}}}},
	} {
		encoded, err := seed.MarshalVT()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
		f.Add(encoded[:len(encoded)-1])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, read := range []stored{new(Event), new(Delivery), new(Queue), new(Payload), new(Activity), new(Rejection), new(Progress), new(Command)} {
			if read.UnmarshalVT(data) != nil {
				continue
			}
			written, err := read.MarshalVT()
			again := read.ProtoReflect().New().Interface().(stored)
			if err != nil || again.UnmarshalVT(written) != nil || !proto.Equal(again, read) {
				t.Fatalf("%T {%v} came back as {%v} (error: %v)", read, read, again, err)
			}
			// Only the standard decoder refuses text that is not UTF-8, and tidies the tags of unknown fields.
			want := read.ProtoReflect().New().Interface()
			if standard, err := proto.Marshal(read); err == nil && proto.Unmarshal(standard, want) == nil {
				if err := proto.Unmarshal(written, again); err != nil || !proto.Equal(again, want) {
					t.Fatalf("%T {%v} is {%v} to the standard decoder (error: %v)", read, read, again, err)
				}
			}
		}
	})
}

// An event's list yields each whole entry, whatever follows them.
func FuzzRecipients(f *testing.F) {
	f.Add([]byte{})
	f.Add(bytes.Repeat([]byte{0xff, 1, 0}, recipientBytes))
	f.Add(make([]byte, 2*recipientBytes-1))
	f.Fuzz(func(t *testing.T, list []byte) {
		var rebuilt Event
		seen := map[ids.ID]bool{}
		for queue, delivery := range (&Event{Recipients: list}).FirstDeliveries(ids.ID{15: 0xff}) {
			if seen[delivery] {
				t.Fatalf("two recipients share the delivery %x", delivery)
			}
			seen[delivery] = true
			rebuilt.AddRecipient(&Recipient{Queue: queue[:], Partition: uint32(delivery.Partition())})
		}
		if !bytes.Equal(rebuilt.Recipients, list[:len(list)-len(list)%recipientBytes]) {
			t.Fatalf("%x was read as %x", list, rebuilt.Recipients)
		}
	})
}
