package dispatch

import (
	"sync/atomic"
	"time"
	"weak"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/sched"
)

// startsPerProcessor is the size of the start window, in slots.
const startsPerProcessor = 32

// startWindow bounds the attempts that have been started and have yet to get a processor and their
// payload. Go runs goroutines in the order of their arrival, so thousands of attempts that start at once
// would delay everything on the node. With the window they wait in the budget instead, whose order is fair.
type startWindow struct {
	size int64
	used atomic.Int64
	full atomic.Bool // A queue waits for room.
}

// weight lets at least four attempts in, however large they are.
func (w *startWindow) weight(c *claim) int64 { return min(int64(c.slotsNeeded()), w.size/4) }

// hasRoom needs the dispatcher's mutex.
func (w *startWindow) hasRoom() bool {
	if w.used.Load() < w.size {
		return true
	}
	w.full.Store(true) // This comes before the second look, so that no leave can be missed.
	return w.used.Load() < w.size
}

func (w *startWindow) enter(c *claim) { w.used.Add(w.weight(c)) }

// leave reports whether it is time to start more. That waits until half the window is free, so that they start in groups.
func (w *startWindow) leave(c *claim) bool {
	return w.used.Add(-w.weight(c)) <= w.size/2 && w.full.Load() && w.full.Swap(false)
}

// timePerSlot is about how long it takes to sign and write a slot of payload.
const timePerSlot = 50 * time.Microsecond

// widePayloadLife is how long a partition keeps a widePayload.
const widePayloadLife = time.Second

// widePayload is the payload of the wide event that a partition read last. That event's attempts share it.
type widePayload struct {
	event   ids.ID
	encoded []byte
}

// begin reads a started claim's payload, and lets further attempts start. If the read fails, Build
// makes it again and deals with that. The large attempts of a wide event then give way to other work.
func (d *Dispatcher) begin(c *claim) {
	p, event := c.queue.partition, ids.FromBytes(c.Record.Event)
	if last := p.widePayload.Load(); c.Payload == nil && last != nil && last.event == event {
		c.Payload = last.encoded
	}
	if c.Payload == nil {
		err := p.replica.Read(func(store partition.Reader) (err error) {
			c.Payload, err = store.Payload(c.Record)
			return err
		})
		if err != nil {
			c.Payload = nil
		} else if c.Record.Wide {
			shared := &widePayload{event, c.Payload}
			p.widePayload.Store(shared)
			pointer := weak.Make(shared) // The timer must not keep a payload that has been replaced.
			time.AfterFunc(widePayloadLife, func() { p.widePayload.CompareAndSwap(pointer.Value(), nil) })
		}
	}
	if d.starting.leave(c) {
		d.unlock(d.lock())
	}
	// A wait could bring two attempts closer together than their endpoint's rate limit or interval allows.
	if slots := c.slotsNeeded(); c.Record.Wide && slots > 1 && c.Endpoint.RatePerSecond == 0 && c.Endpoint.Interval == 0 {
		d.wideSends.Pace(p.ctx, sched.Owner{Project: c.Project, Channel: ids.FromBytes(c.Record.Channel)}, time.Duration(slots)*timePerSlot)
	}
}
