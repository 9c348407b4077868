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
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	defaultDeliveries = 100
	// maxSkipped bounds the unwanted deliveries that one commit ends.
	maxSkipped = 4096
	// An answer takes no more offers once it is this large, or has taken this long to fill.
	answerBytes = 2 << 20
	fillLimit   = 250 * time.Millisecond
)

// sessionOf returns the number that is stored for one run of a listener. It is never 0.
func sessionOf(listener, session string) uint64 {
	sum := sha256.Sum256([]byte(listener + "\n" + session))
	return binary.BigEndian.Uint64(sum[:]) | 1
}

// pull is one request on its way to an answer.
type pull struct {
	*consumer
	ctx      context.Context
	endpoint *routing.Endpoint
	sinceMS  int64 // Since when the endpoint has had a listener.
	limit    int

	answer  *hookwheelv1.PullResponse
	bytes   int
	skipped [][]byte
}

func (c *consumer) pull(ctx context.Context, confinement authz.Confinement, request *hookwheelv1.PullRequest) (*record.ListenAnswer, error) {
	current, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(c.ctx, end)()
	nothing := &record.ListenAnswer{Pull: &hookwheelv1.PullResponse{Restarted: true}}
	lease, err := c.connect(ctx, request, end)
	if errors.Is(err, errOvertaken) {
		return nothing, nil
	} else if err != nil || lease.Listener != request.Listener {
		return &record.ListenAnswer{TakenBy: lease.GetListener()}, err
	}

	p := &pull{consumer: c, ctx: current, sinceMS: lease.SinceMs, limit: defaultDeliveries, answer: new(hookwheelv1.PullResponse)}
	if request.MaxDeliveries != nil {
		p.limit = int(request.GetMaxDeliveries())
	}
	err = p.run(confinement, request)
	if err != nil && current.Err() != nil && ctx.Err() == nil && c.ctx.Err() == nil {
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
	if session := sessionOf(request.Listener, request.Session); !sameChannels || request.Cursor == "" || request.Cursor != p.cursor || session != p.session {
		p.restart()
		p.session, p.answer.Restarted = session, true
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

// addNotices reports whether the settings have changed or any of the listener's deliveries have ended.
func (p *pull) addNotices() (news bool) {
	p.mu.Lock()
	ended := p.ended
	p.ended = nil
	p.mu.Unlock()
	p.answer.Ended = append(p.answer.Ended, ended...)
	if len(ended) == maxEnded {
		p.answer.Restarted, p.told = true, nil
	}
	if p.endpoint = p.consumer.endpoint.Load(); p.endpoint != p.told {
		p.answer.Settings, p.told = settingsOf(p.endpoint), p.endpoint
		return true
	}
	return len(ended) > 0
}

// room returns how many more offers the listener wants.
func (p *pull) room() int {
	if p.endpoint.Paused || p.endpoint.Disabled {
		return 0
	}
	return p.limit - len(p.answer.Deliveries)
}

// await reports whether there may be something new before the wait is over.
func (p *pull) await(waiting context.Context) bool {
	var due time.Time
	if p.room() > 0 {
		due = p.feed.NextDue()
	}
	clock.Wait(waiting, p.Clock, p.wakePull, due)
	return waiting.Err() == nil
}

func (p *pull) addOffers() error {
	p.skipped = nil
	fillBy, started := time.Now().Add(fillLimit), false
	room := func() int {
		if p.bytes >= answerBytes || len(p.skipped) >= maxSkipped || started && time.Now().After(fillBy) {
			return 0
		}
		return p.room()
	}
	wants := func(id ids.ID, delivery *record.Delivery) bool {
		started = true
		return p.needsOffer(id, delivery)
	}
	if err := p.feed.Take(p.ctx, dispatch.Demand{Endpoint: p.endpoint, Room: room, Wants: wants, To: p}); err != nil {
		return err
	}
	return p.skip(p.ctx, p.skipped)
}

// needsOffer reports whether a due delivery should be offered, and otherwise notes what it does need.
func (p *pull) needsOffer(id ids.ID, delivery *record.Delivery) bool {
	switch {
	case !p.mayGet(p.confinement, delivery):
	case delivery.Holder == p.session && delivery.DueMs == 0:
	case delivery.Holder == p.session:
		// The listener usually knows, but this is how it hears of a "retry now".
		if p.answer.Due == nil {
			p.answer.Due = map[string]int32{}
		}
		p.answer.Due[ids.Delivery.Format(id)] = int32(len(delivery.Attempts) + 1)
	case !p.endpoint.CLI.DeliverBacklog && untouched(delivery) && max(id.UnixMilli(), delivery.DueMs) < p.sinceMS:
		p.skipped = append(p.skipped, id.Bytes())
	default:
		return true
	}
	return false
}
