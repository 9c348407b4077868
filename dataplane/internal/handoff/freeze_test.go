package handoff

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFreezeEndsOnRequestTimeoutOrLossOfLeadership(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leadership, depose := context.WithCancel(t.Context())
		defer depose()
		f := &Forwarder{ctx: leadership}
		wantWait := func(want time.Duration, wantErr error) {
			t.Helper()
			start := time.Now()
			if err := f.freezes.wait(leadership); time.Since(start) != want || !errors.Is(err, wantErr) {
				t.Fatalf("a sender waited %s and got %v, want %s and %v", time.Since(start), err, want, wantErr)
			}
		}
		wantUnfreeze := func(id uint64, want error) {
			if err := f.freezes.finish(id); !errors.Is(err, want) {
				t.Errorf("ending freeze %d: %v, want %v", id, err, want)
			}
		}
		wantWait(0, nil)
		wantUnfreeze(1, ErrFreezeBroken) // As after a change of leader.

		f.freezes.begin(f.ctx, 1)
		f.freezes.begin(f.ctx, 2)
		time.AfterFunc(time.Second, func() { wantUnfreeze(2, nil) })
		time.AfterFunc(2*time.Second, func() { wantUnfreeze(1, nil) })
		wantWait(2*time.Second, nil)

		f.freezes.begin(f.ctx, 3)
		wantWait(FreezeLimit, nil)
		wantUnfreeze(3, ErrFreezeBroken)

		f.freezes.begin(f.ctx, 4)
		time.AfterFunc(time.Second, depose)
		wantWait(time.Second, context.Canceled)
		wantUnfreeze(4, ErrFreezeBroken)
	})
}
