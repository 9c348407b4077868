// Package retention removes what has expired. A partition's leader finds it and
// names it in bounded commands, so every replica deletes the same keys.
//
// As the state machine stores events and deliveries it leaves markers, which
// say when to look at which span of ids. The sweeper sleeps until the first
// one is due, and reads only that span. So its work follows what expires, never
// what is stored, whatever mix of deadlines a project's settings have left.
package retention

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

const (
	markersAtOnce = 256
	// retryDelay follows a failure, or work that had to be left for now.
	retryDelay = 500 * time.Millisecond
	// clockSkew is how far another leader's clock may plausibly have been ahead.
	clockSkew = 2 * clock.MaxSkew
	// confirmationPoll is how soon the sweeper notices that a step of the clock has been confirmed.
	confirmationPoll = time.Second
)

// errLater leaves a marker in place: an attempt is under way, or a late write spoiled a plan.
var errLater = errors.New("part of the sweep must wait")

// Partition is the leader's replica.
type Partition interface {
	Read(func(partition.Reader) error) error
	// Execute commits a command and returns its result.
	Execute(context.Context, *record.Command) ([]byte, error)
}

// Config is what a Sweeper needs.
type Config struct {
	Partition Partition
	Table     *routing.Table
	Clock     clock.Clock
	Logger    *slog.Logger
	// Attempting reports whether a delivery's attempt is under way or being recorded.
	Attempting func(delivery ids.ID) bool
}

// Sweeper works for one partition during one leadership.
type Sweeper struct {
	Config
	wake chan struct{}
	// fromMS is at or before the first marker. It skips the tombstones of finished ones.
	fromMS int64
	tidied time.Time
}

// New returns a sweeper that has yet to run.
func New(config Config) *Sweeper { return &Sweeper{Config: config, wake: make(chan struct{}, 1)} }

// Wake says that there may be an earlier marker than the one it waits for.
func (s *Sweeper) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run sweeps whenever something is due, until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	for ctx.Err() == nil {
		next, err := s.Sweep(ctx)
		if err != nil {
			if !errors.Is(err, errLater) && ctx.Err() == nil {
				s.Logger.Error("cannot remove expired data; trying again", "error", err)
			}
			clock.Sleep(ctx, retryDelay)
			continue
		}
		if now := s.Clock.Now(); now.Sub(s.Clock.Confirmed()) > clock.MaxSkew {
			next = now.Add(min(next.Sub(clock.Earliest(s.Clock)), confirmationPoll))
		}
		stop := s.Clock.Alarm(next, s.Wake)
		select {
		case <-s.wake:
		case <-ctx.Done():
		}
		stop()
	}
}

// Sweep removes what is due, and returns when to call it again. If nothing is
// due it writes nothing. It goes by clock.Earliest, so a clock that has jumped
// ahead removes nothing early.
func (s *Sweeper) Sweep(ctx context.Context) (next time.Time, err error) {
	now := clock.Earliest(s.Clock)
	if now.Sub(s.tidied).Abs() >= tidyInterval {
		if err := s.tidy(ctx, now); err != nil {
			return next, err
		}
		s.tidied = now
	}
	if err := s.correctHorizon(ctx, clock.Latest(s.Clock, s.Clock.Now())); err != nil {
		return next, err
	}
	lastDueMS, next, err := s.survey(now)
	if err != nil || lastDueMS == 0 {
		return next, err
	}
	// From here on no marker is written at or before lastDueMS.
	horizon, err := s.commit(ctx, &record.Sweep{TimeMs: lastDueMS})
	if err != nil {
		return next, err
	}
	if err := s.freeIdempotencyKeys(ctx, horizon.TimeMs); err != nil {
		return next, err
	}
	if err := s.followMarkers(ctx, lastDueMS); err != nil {
		return next, err
	}
	s.fromMS = lastDueMS + 1
	return now, nil // Markers may have come since the survey.
}

// correctHorizon takes back a horizon that is in the future, where it would have new
// events refused. Only a clock that was wrong for longer than its probation puts it there.
func (s *Sweeper) correctHorizon(ctx context.Context, now time.Time) error {
	horizon, err := s.horizon()
	if err != nil || horizon.TimeMs <= now.Add(clockSkew).UnixMilli() {
		return err
	}
	s.Logger.Warn("data was expired by a clock that was ahead of this node's", "expired_until", time.UnixMilli(horizon.TimeMs).UTC())
	s.fromMS = 0
	_, err = s.try(ctx, &record.Sweep{Sequence: horizon.Sequence, TimeMs: now.UnixMilli()})
	return err
}

// survey returns the time of the last marker that is due, or 0, and the next time that there is work.
func (s *Sweeper) survey(now time.Time) (lastDueMS int64, next time.Time, err error) {
	next = s.tidied.Add(tidyInterval)
	err = s.scan(keys.Markers(nil, s.fromMS), keys.Markers(nil, next.UnixMilli()), func(key, _ []byte) (bool, error) {
		dueMS := keys.ParseMarker(key).DueMS
		if dueMS > now.UnixMilli() {
			next = time.UnixMilli(dueMS)
			return false, nil
		}
		lastDueMS = dueMS
		return true, nil
	})
	return lastDueMS, next, err
}

// followMarkers goes on past a marker that must wait, and then returns errLater.
func (s *Sweeper) followMarkers(ctx context.Context, lastDueMS int64) (later error) {
	for start := keys.Markers(nil, s.fromMS); ; {
		var due []keys.Marker
		err := s.scan(start, keys.Markers(nil, lastDueMS+1), func(key, _ []byte) (bool, error) {
			due = append(due, keys.ParseMarker(key))
			return len(due) < markersAtOnce, nil
		})
		if err != nil {
			return err
		} else if len(due) == 0 {
			return later
		}
		var done record.Sweep
		for _, marker := range due {
			follow := s.endExpired
			if marker.History {
				follow = s.removeHistory
			}
			switch err := follow(ctx, marker); {
			case err == nil:
				done.Keys = append(done.Keys, marker.Key(nil))
			case errors.Is(err, errLater):
				later = err
			default:
				return err
			}
		}
		if _, err := s.commit(ctx, &done); err != nil {
			return err
		}
		start = after(due[len(due)-1].Key(nil))
	}
}

func (s *Sweeper) scan(start, end []byte, visit func(key, value []byte) (more bool, err error)) error {
	return s.Partition.Read(func(store partition.Reader) error { return store.Scan(start, end, visit) })
}

func (s *Sweeper) horizon() (horizon *record.Horizon, err error) {
	err = s.Partition.Read(func(store partition.Reader) error {
		horizon, err = store.Horizon()
		return err
	})
	return horizon, err
}

// commit applies a sweep that rests on no watched slice. The horizon does not move back.
func (s *Sweeper) commit(ctx context.Context, sweep *record.Sweep) (*record.Horizon, error) {
	horizon, err := s.horizon()
	if err != nil {
		return nil, err
	}
	sweep.Sequence, sweep.TimeMs = horizon.Sequence, max(sweep.TimeMs, horizon.TimeMs)
	return s.try(ctx, sweep)
}

// try returns errLater if the sweep is out of date.
func (s *Sweeper) try(ctx context.Context, sweep *record.Sweep) (*record.Horizon, error) {
	result, err := s.Partition.Execute(ctx, &record.Command{Kind: &record.Command_Sweep{Sweep: sweep}})
	if err != nil {
		return nil, err
	} else if len(result) == 0 {
		return nil, errLater
	}
	horizon := new(record.Horizon)
	return horizon, horizon.UnmarshalVT(result)
}

// after returns the lowest key above key.
func after(key []byte) []byte { return append(key[:len(key):len(key)], 0) }

// within returns the bounds of a marker's span in a list that ends in ids.
func within(list []byte, marker keys.Marker) (start, end []byte) {
	list = list[:len(list):len(list)]
	return keys.With(list, ids.Floor(time.UnixMilli(marker.FromMS))), keys.With(list, ids.Floor(time.UnixMilli(marker.BeforeMS)))
}
