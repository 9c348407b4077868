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
func (w *startWindow) weight(c *claim) int64 { return min(int64(c.slots), w.size/4) }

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

// load reads a claim's payload, unless it has it or the partition has just read it for another.
func (p *Partition) load(store partition.Reader, c *claim) error {
	if p.hasPayload(c) {
		return nil
	}
	err := c.Load(store)
	if err == nil && c.Record.Wide {
		shared := &widePayload{ids.FromBytes(c.Record.Event), c.Payload}
		p.widePayload.Store(shared)
		pointer := weak.Make(shared) // The timer must not keep a payload that has been replaced.
		time.AfterFunc(widePayloadLife, func() { p.widePayload.CompareAndSwap(pointer.Value(), nil) })
	}
	return err
}

// hasPayload reports whether a claim has its payload, after giving it the shared one if that is its event's.
func (p *Partition) hasPayload(c *claim) bool {
	if last := p.widePayload.Load(); c.Payload == nil && last != nil && last.event == ids.FromBytes(c.Record.Event) {
		c.Payload = last.encoded
	}
	return c.Payload != nil
}

// begin reads the payloads of the claims that have started in one request, and lets further attempts start.
// The large attempts of a wide event then give way to other work.
func (d *Dispatcher) begin(claims ...*claim) {
	c, missing := claims[0], 0
	p := c.queue.partition
	for _, c := range claims {
		if !p.hasPayload(c) {
			missing++
		}
	}
	if missing > 0 {
		// If the read fails, Build makes it again and deals with that.
		_ = p.replica.Read(func(store partition.Reader) error {
			return store.Neighbors(missing, func(store partition.Reader) (err error) {
				for i := 0; i < len(claims) && err == nil; i++ {
					err = p.load(store, claims[i])
				}
				return err
			})
		})
	}
	if d.starting.leave(c) {
		d.unlock(d.lock())
	}
	// A wait could bring two attempts closer together than their endpoint's rate limit or interval allows.
	if slots := c.slots; c.Record.Wide && slots > 1 && c.Endpoint.RatePerSecond == 0 && c.Endpoint.Interval == 0 {
		d.wideSends.Pace(p.ctx, sched.Owner{Project: c.Project, Channel: ids.FromBytes(c.Record.Channel)}, time.Duration(slots)*timePerSlot)
	}
}
