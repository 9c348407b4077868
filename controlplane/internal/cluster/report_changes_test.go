package cluster

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
)

// reporter is one node's end of a trade of reports.
type reporter struct {
	incarnation, sequence uint64
	history               groupHistory
	applied               map[uint32]uint64
	theirs                *clusterpb.Report
}

// report returns the next report, whole and as it is sent.
func (r *reporter) report() (whole, sent *clusterpb.Report) {
	r.sequence++
	whole = &clusterpb.Report{Self: &clusterpb.Member{Incarnation: r.incarnation}, Sequence: r.sequence}
	for _, id := range slices.Sorted(maps.Keys(r.applied)) {
		whole.Groups = append(whole.Groups, &clusterpb.GroupReport{Group: id, AppliedIndex: r.applied[id]})
	}
	sent = proto.CloneOf(whole)
	r.history.note(sent)
	r.history.shorten(sent, r.theirs)
	return whole, sent
}

func TestShortenedReportsAddUpDespiteLossesAndRestarts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	nodes := [2]*reporter{{incarnation: 1, applied: map[uint32]uint64{}}, {incarnation: 1, applied: map[uint32]uint64{}}}
	trade := func(from, to *reporter) (sentGroups int) {
		whole, sent := from.report()
		if sentGroups = len(sent.Groups); !complete(sent, to.theirs) {
			return -1
		}
		if to.theirs = sent; !proto.Equal(&clusterpb.Report{Groups: sent.Groups}, &clusterpb.Report{Groups: whole.Groups}) {
			t.Fatalf("the groups arrived as %v, want %v", sent.Groups, whole.Groups)
		}
		return sentGroups
	}
	for range 5000 {
		side := random.IntN(2)
		node, group := nodes[side], random.Uint32N(20)
		switch choice := random.IntN(100); {
		case choice < 2:
			*node = reporter{incarnation: node.incarnation + 1, applied: node.applied}
		case choice < 6:
			delete(node.applied, group)
		case choice < 40:
			node.applied[group] = random.Uint64N(3)
		case choice < 50:
			node.report() // It is lost.
		default:
			trade(node, nodes[1-side])
		}
	}
	for range 3 {
		trade(nodes[0], nodes[1])
		trade(nodes[1], nodes[0])
	}
	if sent := trade(nodes[0], nodes[1]); sent != 0 {
		t.Errorf("with nothing changed, a report had %d groups", sent)
	}
}
