package cluster

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/raftlog"
)

// Most of a report is its groups, and an idle one does not change. So each report says which of the recipient's
// the sender has, and the next one back leaves out the groups that have not changed since that one.

// groupHistory knows in which of this node's reports each group last changed.
type groupHistory struct {
	groups map[uint32]groupVersion
	// removedIn is the last report that lacked a group of the one before it.
	removedIn uint64
	scratch   []byte
}

type groupVersion struct {
	encoded   []byte
	changedIn uint64
}

// note takes in the next report.
func (h *groupHistory) note(report *clusterpb.Report) {
	for id := range h.groups {
		if groupIn(report, raftlog.GroupID(id)) == nil {
			delete(h.groups, id)
			h.removedIn = report.Sequence
		}
	}
	if h.groups == nil {
		h.groups = map[uint32]groupVersion{}
	}
	for _, group := range report.Groups {
		size := group.SizeVT()
		h.scratch = slices.Grow(h.scratch[:0], size)[:size]
		_, err := group.MarshalToSizedBufferVT(h.scratch)
		if last, known := h.groups[group.Group]; err != nil || !known || !bytes.Equal(h.scratch, last.encoded) {
			h.groups[group.Group] = groupVersion{encoded: bytes.Clone(h.scratch), changedIn: report.Sequence}
		}
	}
}

// shorten prepares the report that was last noted for a node, whose own last report is theirs, or nil.
func (h *groupHistory) shorten(report, theirs *clusterpb.Report) {
	report.HeardIncarnation, report.HeardSequence = theirs.GetSelf().GetIncarnation(), theirs.GetSequence()
	base := theirs.GetHeardSequence()
	if base == 0 || base < h.removedIn || theirs.HeardIncarnation != report.Self.Incarnation {
		return
	}
	report.BaseSequence = base
	report.Groups = slices.DeleteFunc(report.Groups, func(group *clusterpb.GroupReport) bool { return h.groups[group.Group].changedIn <= base })
}

// complete gives a report the groups that it left out, from an earlier one of the same node. It returns
// false if that one does not have them, as when this node has just started.
func complete(report, earlier *clusterpb.Report) bool {
	if report.BaseSequence != 0 {
		if earlier.GetSelf().GetIncarnation() != report.Self.GetIncarnation() || earlier.GetSequence() < report.BaseSequence {
			return false
		}
		report.Groups, report.BaseSequence = slices.Concat(report.Groups, earlier.Groups), 0
	}
	sortGroups(report)
	report.Groups = slices.CompactFunc(report.Groups, func(a, b *clusterpb.GroupReport) bool { return a.Group == b.Group })
	return true
}

// sortGroups puts a report's groups in the order that groupIn needs.
func sortGroups(report *clusterpb.Report) {
	slices.SortStableFunc(report.Groups, func(a, b *clusterpb.GroupReport) int { return cmp.Compare(a.Group, b.Group) })
}

// groupIn returns a report's part on a group, or nil.
func groupIn(report *clusterpb.Report, id raftlog.GroupID) *clusterpb.GroupReport {
	groups := report.GetGroups()
	at, found := slices.BinarySearchFunc(groups, uint32(id), func(group *clusterpb.GroupReport, id uint32) int { return cmp.Compare(group.Group, id) })
	if !found {
		return nil
	}
	return groups[at]
}
