package retention

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// These functions name every list that holds a record's id. A list belongs here
// if each of its keys is a prefix and then the id of a record in this partition.
// Naming one that the record happens not to be in costs only a tombstone.

func (p *plan) unlistDelivery(id ids.ID, d *record.Delivery, unresolved *partition.Death) {
	project, owner := p.project, ids.FromBytes(d.Queue)
	if d.IsJob() {
		owner = project
	}
	p.unlist(keys.Ended(p.scratch[:0], project, owner, d.Status), id)
	if d.Status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED {
		p.unlist(keys.Unsuccessful(p.scratch[:0], project, d.Status), id)
	}
	if d.Status == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD {
		p.dead[owner]++
	}
	if len(d.Replay) > 0 {
		p.unlist(keys.Replayed(p.scratch[:0], project, ids.FromBytes(d.Replay)), id)
	} else if d.IsJob() {
		p.unlist(keys.ReplayedJobs(p.scratch[:0], project), id)
	}
	if unresolved != nil {
		p.unlist(keys.Unresolved(p.scratch[:0], project), id)
		p.unlist(keys.UnresolvedOf(p.scratch[:0], project, owner), id)
		p.unresolved[*unresolved]++
	}
	if d.IsLater() {
		p.unlist(keys.LaterDeliveries(p.scratch[:0], project, ids.FromBytes(d.Event)), id)
	}
}

func (p *plan) unlistEvent(id ids.ID, event *record.Event) {
	if !event.IsJob() {
		p.unlist(keys.ChannelEvents(p.scratch[:0], p.project, ids.FromBytes(event.Channel)), id)
	}
}
