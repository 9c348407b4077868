package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
)

// host keeps a project's max_host_concurrency for one recipient host. A queue needs a permit before it
// waits for slots, and the permit then goes with the attempt. Queues take turns for permits.
type host struct {
	id, project ids.ID
	permits     int
	waiting     sched.Turns[*queue]
	turn        sched.Turn[*host]
}

// hostLimit returns 0 for no limit.
func (d *Dispatcher) hostLimit(project ids.ID) int {
	if p := d.Table.Project(project); p != nil {
		return p.Limits.HostConcurrency
	}
	return 0
}

func (q *queue) hostID() ids.ID {
	if q.jobs {
		return q.id.Queue
	}
	if q.endpointHost.IsZero() {
		q.endpointHost = routing.HostID(q.id.Project, q.endpoint.Target.Route.URL)
	}
	return q.endpointHost
}

// hostAdmits reports whether a queue needs no permit or has one. Otherwise the queue waits for one.
func (d *Dispatcher) hostAdmits(q *queue) bool {
	limit := d.hostLimit(q.id.Project)
	if limit == 0 || q.host != nil && q.host.id != q.hostID() {
		d.leaveHost(q)
	}
	if limit == 0 || q.host != nil {
		return !q.hostTurn.Waiting()
	}
	if q.host = d.hosts[q.hostID()]; q.host == nil {
		q.host = &host{id: q.hostID(), project: q.id.Project}
		q.host.turn.Value, d.hosts[q.host.id] = q.host, q.host
	}
	if q.host.permits >= limit || q.host.waiting.Len() > 0 {
		q.host.waiting.Join(&q.hostTurn)
		return false
	}
	q.host.permits++
	return true
}

// leaveHost gives up a queue's permit, or its place in the line for one.
func (d *Dispatcher) leaveHost(q *queue) {
	if q.hostTurn.Waiting() {
		q.hostTurn.Leave()
		d.changedHosts.Join(&q.host.turn)
	} else {
		d.returnPermit(q.host)
	}
	q.host = nil
}

// returnPermit does nothing for a nil host.
func (d *Dispatcher) returnPermit(h *host) {
	if h != nil {
		h.permits--
		d.changedHosts.Join(&h.turn)
	}
}

// serveHosts passes on the permits that have come back.
func (d *Dispatcher) serveHosts(now time.Time) {
	for h, found := d.changedHosts.Pop(); found; h, found = d.changedHosts.Pop() {
		for limit := d.hostLimit(h.project); h.waiting.Len() > 0 && (limit == 0 || h.permits < limit); {
			q, _ := h.waiting.Pop()
			h.permits++
			d.review(q, now)
		}
		if h.permits == 0 {
			h.turn.Leave()
			delete(d.hosts, h.id)
		}
	}
}
