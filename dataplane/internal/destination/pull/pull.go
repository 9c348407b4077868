package pull

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	defaultDeliveries = 100
	// An answer takes no more offers once it is this large, or has taken this long to fill.
	answerBytes = 2 << 20
	fillLimit   = 250 * time.Millisecond
)

func holderOf(listener, session string) uint64 {
	sum := sha256.Sum256([]byte(listener + "\n" + session))
	return binary.BigEndian.Uint64(sum[:]) | 1
}

// pull is one request on its way to an answer.
type pull struct {
	*desk
	ctx      context.Context
	endpoint *routing.Endpoint
	sinceMS  int64 // Since when the endpoint has had a listener.
	most     int

	answer   *hookwheelv1.PullResponse
	bytes    int
	fillBy   time.Time
	skipped  [][]byte
	outcomes []*record.Outcome // Of deliveries that end without an attempt.
}

func (d *desk) pull(ctx context.Context, confinement authz.Confinement, request *hookwheelv1.PullRequest) (*record.ListenAnswer, error) {
	current, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(d.ctx, end)()
	nothing := &record.ListenAnswer{Pull: &hookwheelv1.PullResponse{Restarted: true}}
	lease, err := d.connect(ctx, request, end)
	if errors.Is(err, errOvertaken) {
		return nothing, nil
	} else if err != nil || lease.Listener != request.Listener {
		return &record.ListenAnswer{TakenBy: lease.GetListener()}, err
	}

	p := &pull{desk: d, ctx: current, sinceMS: lease.SinceMs, most: defaultDeliveries, answer: new(hookwheelv1.PullResponse)}
	if request.MaxDeliveries != nil {
		p.most = int(request.GetMaxDeliveries())
	}
	err = p.run(confinement, request)
	if err != nil && current.Err() != nil && ctx.Err() == nil && d.ctx.Err() == nil {
		// Another pull replaced it. An error would be tried again, and replace that one in turn.
		return nothing, nil
	}
	return &record.ListenAnswer{Pull: p.answer}, err
}

func (p *pull) run(confinement authz.Confinement, request *hookwheelv1.PullRequest) error {
	p.reading.Lock()
	defer p.reading.Unlock()
	if err := p.ctx.Err(); err != nil {
		return err
	}
	p.mu.Lock()
	sameChannels := slices.Equal(p.confinement, confinement)
	p.confinement = confinement
	p.mu.Unlock()
	if holder := holderOf(request.Listener, request.Session); !sameChannels || request.Cursor == "" || request.Cursor != p.cursor || holder != p.holder {
		p.startOver()
		p.holder, p.answer.Restarted = holder, true
	}
	p.cursor = ""

	waiting, cancel := context.WithTimeout(p.ctx, request.Wait.AsDuration())
	defer cancel()
	// A listener that sends no cursor restarts every time, which is no news to it.
	expected := p.answer.Restarted && request.Cursor == ""
	for {
		news := p.addNotices() && !expected
		if err := p.addOffers(); err != nil {
			return err
		}
		if expected = false; news || len(p.answer.Deliveries)+len(p.answer.Due) > 0 || !p.await(waiting) {
			break
		}
	}
	if err := p.ctx.Err(); err != nil {
		return err
	}
	p.cursor = rand.Text()
	p.answer.Cursor = p.cursor
	return nil
}

// addNotices reports whether the settings have changed or held deliveries have ended.
func (p *pull) addNotices() (news bool) {
	p.mu.Lock()
	ended := p.ended
	p.ended = nil
	p.mu.Unlock()
	p.answer.Ended = append(p.answer.Ended, ended...)
	if len(ended) == mostRemembered {
		p.answer.Restarted, p.told = true, nil
	}
	if p.endpoint = p.desk.endpoint.Load(); p.endpoint != p.told {
		p.answer.Settings, p.told = settingsOf(p.endpoint), p.endpoint
		return true
	}
	return len(ended) > 0
}

// room returns how many more offers may be made.
func (p *pull) room() int {
	if p.endpoint.Paused || p.endpoint.Disabled {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(p.most-len(p.answer.Deliveries), mostRemembered-len(p.offered))
}

// await reports whether there may be something new before the wait is over.
func (p *pull) await(waiting context.Context) bool {
	if due, found := p.nextDue(); found && p.room() > 0 {
		defer p.Clock.Alarm(due, func() { wake(p.wakePull) })()
	}
	select {
	case <-p.wakePull:
		return waiting.Err() == nil
	case <-waiting.Done():
		return false
	}
}

// addOffers lets the lists take turns to go first, so that neither starves the other.
func (p *pull) addOffers() error {
	p.fillBy, p.skipped, p.outcomes = time.Now().Add(fillLimit), nil, nil
	p.firstList = (p.firstList + 1) % lists
	for i := range lists {
		if err := p.addList((p.firstList + i) % lists); err != nil {
			return err
		}
	}
	if len(p.outcomes) > 0 {
		custody := &record.Custody{Project: p.project[:], Outcomes: p.outcomes}
		if err := p.commit(p.ctx, &record.Command{Kind: &record.Command_Custody{Custody: custody}}); err != nil {
			return err
		}
	}
	return p.skip(p.ctx, p.skipped)
}

// addList goes on past what needs no offer, such as all that the listener holds.
func (p *pull) addList(list int) error {
	full := func() bool { return p.bytes >= answerBytes || time.Now().After(p.fillBy) }
	for room := p.room(); room > 0 && len(p.skipped)+len(p.outcomes) < mostRemembered; room = p.room() {
		found, err := p.advance(list, room, p.Clock.Now())
		if err != nil || len(found) == 0 {
			return err
		}
		for i, at := range found {
			if err := p.consider(at); err != nil {
				return err
			}
			if full() {
				if rest := found[i+1:]; len(rest) > 0 {
					p.putBack(rest[0])
				}
				return nil
			}
		}
	}
	return nil
}

// consider offers a delivery, if it needs that. It is marked as offered before
// it is read, so that a commit which the read misses takes the mark away.
func (p *pull) consider(at position) error {
	p.mu.Lock()
	_, offered := p.offered[at.id]
	p.offered[at.id] = struct{}{}
	p.mu.Unlock()
	if offered {
		return nil
	}
	offer, err := p.offerAt(at)
	if offer == nil {
		p.forgetOffers([][]byte{at.id[:]})
		return err
	}
	p.answer.Deliveries = append(p.answer.Deliveries, offer)
	return nil
}

func (d *desk) forgetOffers(deliveries [][]byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, id := range deliveries {
		delete(d.offered, ids.FromBytes(id))
	}
}

func (p *pull) offerAt(at position) (*hookwheelv1.Offer, error) {
	delivery, err := p.delivery(at.id)
	switch {
	case delivery == nil || !delivery.IsQueued() || delivery.DueMs != at.dueMS:
	case !p.mayGet(p.confinement, delivery):
	case delivery.Holder == p.holder && at.list() == freshList:
	case delivery.Holder == p.holder:
		// Mostly the listener knows, but this is how it hears of a "retry now".
		if p.answer.Due == nil {
			p.answer.Due = map[string]int32{}
		}
		p.answer.Due[ids.Delivery.Format(at.id)] = int32(len(delivery.Attempts) + 1)
	case !p.endpoint.CLI.DeliverBacklog && untouched(delivery) && max(at.id.UnixMilli(), at.dueMS) < p.sinceMS:
		p.skipped = append(p.skipped, at.id.Bytes())
	default:
		return p.prepare(at.id, delivery)
	}
	return nil, err
}
