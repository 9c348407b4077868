package handoff

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestHoldEndsOnReleaseLapseOrLossOfLeadership(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leadership, depose := context.WithCancel(t.Context())
		defer depose()
		f := &Forwarder{ctx: leadership}
		wantWait := func(want time.Duration, wantErr error) {
			t.Helper()
			start := time.Now()
			if err := f.holds.wait(leadership); time.Since(start) != want || !errors.Is(err, wantErr) {
				t.Fatalf("a courier waited %s and got %v, want %s and %v", time.Since(start), err, want, wantErr)
			}
		}
		wantRelease := func(id uint64, want error) {
			if err := f.Release(id); !errors.Is(err, want) {
				t.Errorf("releasing hold %d: %v, want %v", id, err, want)
			}
		}
		wantWait(0, nil)
		wantRelease(1, ErrHoldBroken) // As after a change of leader.

		f.Hold(1)
		f.Hold(2)
		time.AfterFunc(time.Second, func() { wantRelease(2, nil) })
		time.AfterFunc(2*time.Second, func() { wantRelease(1, nil) })
		wantWait(2*time.Second, nil)

		f.Hold(3)
		wantWait(HoldLimit, nil)
		wantRelease(3, ErrHoldBroken)

		f.Hold(4)
		time.AfterFunc(time.Second, depose)
		wantWait(time.Second, context.Canceled)
		wantRelease(4, ErrHoldBroken)
	})
}
