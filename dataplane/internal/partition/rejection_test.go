package partition_test

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

func rejectCommand(of, id ids.ID, body []byte) *record.Command {
	return &record.Command{Kind: &record.Command_Reject{Reject: &record.Rejection{
		Id: id[:], Channel: of[:], DeadlineMs: id.Time().Add(time.Hour).UnixMilli(),
		Request: &record.Payload{Body: body}, BodyBytes: uint32(len(body)), Whole: true,
	}}}
}

func (r *testReplica) countUnder(prefix []byte) int { return len(r.Contents(prefix, keys.End(prefix))) }

func TestRejectionsAreBoundedAndExpire(t *testing.T) {
	r, large, chunks := newTestReplica(t, 0), ids.ID{3}, keys.Chunk(nil, 0, ids.ID{}, 0)[:1]
	var generator ids.Generator
	var made []ids.ID
	for range partition.ChannelRejections + 50 {
		made = append(made, generator.New(epoch, 0))
		command := rejectCommand(channel, made[len(made)-1], []byte("body")).Encode()
		r.ApplyEncoded(command, command)
	}
	kept := r.Contents(keys.Rejections(nil, channel), keys.End(keys.Rejections(nil, channel)))
	if _, found := kept[string(keys.With(keys.Rejections(nil, channel), made[50]))]; !found || len(kept) != partition.ChannelRejections || r.countUnder(chunks) != len(kept) {
		t.Fatalf("%d rejections and %d bodies are kept, want the newest %d", len(kept), r.countUnder(chunks), partition.ChannelRejections)
	}
	r.RequireSameAfterReplay(rand.New(rand.NewPCG(1, 1)))

	const fitting = partition.ChannelRejectionBytes>>20 - 1 // Each takes a little more than its body.
	for range fitting + 3 {
		r.Apply(rejectCommand(large, generator.New(epoch.Add(time.Minute), 0), make([]byte, 1<<20)))
	}
	if count := r.countUnder(keys.Rejections(nil, large)); count != fitting || r.countUnder(chunks) != partition.ChannelRejections+2*fitting {
		t.Errorf("%d large rejections are kept, want %d; there are %d chunks", count, fitting, r.countUnder(chunks))
	}

	r.Apply(&record.Command{Kind: &record.Command_Sweep{Sweep: &record.Sweep{TimeMs: epoch.Add(time.Hour).UnixMilli()}}})
	r.Apply(rejectCommand(channel, made[60], []byte("a late repeat")))
	if count := r.countUnder(keys.AllRejections(nil)); count != fitting || r.countUnder(chunks) != 2*fitting {
		t.Errorf("after a sweep %d rejections and %d chunks are left, want only the %d later ones", count, r.countUnder(chunks), fitting)
	}
}

func TestRejectionIsAdmittedOnce(t *testing.T) {
	r := newTestReplica(t, 0)
	var generator ids.Generator
	rejection, first, second := generator.New(epoch, 0), generator.New(epoch, 0), generator.New(epoch, 0)
	admit := func(event ids.ID) []byte {
		return (&record.Command{Kind: &record.Command_Admit{Admit: &record.Admit{Rejection: rejection[:], Accept: acceptCommand(event, "", "body").GetAccept()}}}).Encode()
	}
	reject := rejectCommand(channel, rejection, []byte("body")).Encode()
	results := r.ApplyEncoded(admit(second), reject, admit(first), admit(first), reject, admit(second))
	var admission record.Admission
	must(t, admission.UnmarshalVT(results[2].Result))
	if len(results[0].Result) > 0 || ids.FromBytes(admission.Event) != first ||
		!bytes.Equal(results[3].Result, results[2].Result) || !bytes.Equal(results[5].Result, results[2].Result) {
		t.Errorf("the results are %v", results)
	}
	if count := r.countUnder(keys.Events(nil, project)); count != 1 {
		t.Errorf("%d events are stored", count)
	}
}
