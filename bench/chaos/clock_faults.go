package chaos

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/traffic"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// shutOutWithin is how soon a node with a wrong clock must be unready and lead nothing.
const shutOutWithin = 15 * time.Second

func (f fault) clockAhead(ctx context.Context) (string, error)  { return f.moveClock(ctx, +1) }
func (f fault) clockBehind(ctx context.Context) (string, error) { return f.moveClock(ctx, -1) }

// moveClock gives a leader a wrong clock, while it runs or across a restart, and then
// puts it right. Half the time the error is longer than both retentions.
func (f fault) moveClock(ctx context.Context, direction time.Duration) (string, error) {
	const day = 24 * time.Hour
	node, restart := f.anyLeader(), f.random.IntN(2) == 0
	offset := direction * [...]time.Duration{time.Minute, time.Hour, 40 * day, 400 * day}[f.random.IntN(4)]
	detail := fmt.Sprintf("%s by %s", node.Name, offset.Abs())
	lapse := history.Span{Start: f.recorder.Now()}
	if f.Nodes == 1 { // It follows the only clock that it has, by which earlier keys may have expired.
		f.traffic.NoRepeats.Store(true)
		defer f.traffic.NoRepeats.Store(false)
		if err := f.traffic.AwaitAnswers(ctx); err != nil {
			return "", err
		}
	}
	if restart {
		detail += ", across a restart"
		if err := kill(node); err != nil {
			return "", err
		}
	}
	if err := node.SetClock(offset); err != nil {
		return "", err
	}
	if restart {
		if err := node.Start(); err != nil {
			return "", err
		}
	}
	if f.Nodes > 1 {
		err := f.awaitShutOut(ctx, node)
		f.shutOut.Expect(err == nil, func() string { return fmt.Sprintf("%s: %v", detail, err) })
	}
	if err := f.waitBetween(ctx, shortOutage, longOutage); err != nil {
		return "", err
	}
	if err := node.SetClock(0); err != nil {
		return "", err
	}
	// A node looks at its clock twice a second.
	if err := gateway.Sleep(ctx, time.Second); err != nil {
		return "", err
	}
	if f.Nodes == 1 { // It paces by the only clock that it has.
		lapse.End = f.recorder.Now() + traffic.AttemptTimeout
		f.recorder.Update(func(h *history.History) { h.Lapses = append(h.Lapses, lapse) })
	}
	return detail, node.WaitReady(ctx)
}

// awaitShutOut waits until a node blames its clock, and the others lead every group.
func (f fault) awaitShutOut(ctx context.Context, node *gateway.Node) error {
	client := f.anyNode(node).Client
	return gateway.Within(ctx, shutOutWithin, pollInterval, func(ctx context.Context) error {
		if err := blamesClock(ctx, node); err != nil {
			return err
		}
		status, err := client.Status(ctx)
		if err == nil && slices.ContainsFunc(gateway.Groups(status), func(g *hookwheelv1.ReplicaGroup) bool { return g.GetLeader() == "" || g.GetLeader() == node.Name }) {
			err = fmt.Errorf("a group has no other leader than %s: %v", node.Name, status)
		}
		return err
	})
}

func blamesClock(ctx context.Context, node *gateway.Node) error {
	response, err := gateway.Get(ctx, node.DataURL()+"/readyz")
	if err == nil && (response.StatusCode != http.StatusServiceUnavailable || !bytes.Contains(response.Body, []byte("clock"))) {
		err = fmt.Errorf("its /readyz says %d: %s", response.StatusCode, response.Body)
	}
	return err
}
