package accept

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// samplePayloads returns some that are small, some whose encoding ends at and
// beside a chunk's end, and one whose headers alone pass the first chunk.
func samplePayloads() []*record.Payload {
	noise := make([]byte, 2*record.ChunkBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	with := func(bodyBytes int) *record.Payload {
		return &record.Payload{Method: []byte("POST"), Headers: []byte("A: b\r\n"), Body: noise[:bodyBytes], OrderingKey: "key"}
	}
	payloads := []*record.Payload{with(128), with(0), with(127), {Headers: noise[1 : record.ChunkBytes+9], Body: noise[:5]}}
	overhead := with(record.ChunkBytes).SizeVT() - record.ChunkBytes
	for _, end := range []int{record.ChunkBytes, 2 * record.ChunkBytes} {
		payloads = append(payloads, with(end-overhead-1), with(end-overhead), with(end-overhead+1))
	}
	return payloads
}

func sampleDraft(in *Intake, payload *record.Payload) *draft {
	d := in.newDraft(&routing.Project{ID: ids.ID{1}, PayloadRetention: time.Hour, HistoryRetention: time.Hour}, 3, payload, time.Time{})
	d.accept.Recipients, d.accept.CatalogIndex, d.accept.Trace = []*record.Recipient{{Queue: d.id[:], Partition: 3}}, 7, []byte("trace")
	return d
}

// generatedAccept cuts the last chunk from the whole payload, once that has proved right.
func generatedAccept(t *testing.T, d *draft, payload *record.Payload) *record.Accept {
	t.Helper()
	whole := slices.Concat(d.payload.head, d.payload.body)
	var decoded record.Payload
	if err := decoded.UnmarshalVT(whole); err != nil || !proto.Equal(&decoded, payload) || int(d.event.PayloadBytes) != len(whole) {
		t.Fatalf("the payload with a body of %d bytes decodes to another: %v", len(payload.Body), err)
	}
	accept := proto.CloneOf(&d.accept)
	for number, chunk := range slices.Collect(slices.Chunk(whole, record.ChunkBytes)) {
		if !bytes.Equal(d.payload.chunk(number), chunk) {
			t.Fatalf("chunk %d of %d bytes is wrong", number, len(whole))
		}
		accept.LastChunk = chunk
	}
	return accept
}

func expectCommand(t *testing.T, byHand []byte, generated *record.Command) {
	t.Helper()
	var decoded record.Command
	if err := decoded.UnmarshalVT(byHand); err != nil || !proto.Equal(&decoded, generated) {
		t.Errorf("a command of %d bytes is not the generated one of %d: %v", len(byHand), generated.SizeVT(), err)
	}
}

func TestAcceptsMadeByHandMatchGeneratedOnes(t *testing.T) {
	in := &Intake{Clock: clock.System{}, IDs: new(ids.Generator), Table: routing.NewTable()}
	for _, payload := range samplePayloads() {
		d := sampleDraft(in, payload)
		want := &record.Command{Kind: &record.Command_Accept{Accept: generatedAccept(t, d, payload)}}
		d.command = d.appendAccept(d.command[:0], record.AcceptField)
		expectCommand(t, d.command, want)
		if !proto.Equal(d.wholeAccept(), want.GetAccept()) {
			t.Errorf("the whole Accept of a payload of %d bytes differs", d.event.PayloadBytes)
		}
		in.recycle(d) // The next draft may be written over this one.
	}
}

func TestBatchesMadeByHandMatchGeneratedOnes(t *testing.T) {
	in := &Intake{Clock: clock.System{}, IDs: new(ids.Generator), Table: routing.NewTable()}
	var drafts []*draft
	var want record.AcceptBatch
	for _, payload := range samplePayloads() {
		stored, probe := sampleDraft(in, payload), sampleDraft(in, payload).onlyDuplicate()
		drafts = append(drafts, stored, probe)
		want.Accepts = append(want.Accepts, generatedAccept(t, stored, payload), proto.CloneOf(&probe.accept))
	}
	expectCommand(t, encodeBatch(drafts), &record.Command{Kind: &record.Command_AcceptBatch{AcceptBatch: &want}})
}
