package authz

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/routing"
)

func TestAnActionWithoutARuleIsRefusedEvenToAnAdmin(t *testing.T) {
	key := &routing.Key{Role: admin}
	if err := Check(key, "/hookwheel.v1.KeyService/Unknown"); err == nil || !Allows(key, Publish) {
		t.Errorf("an unknown RPC gave %v, and publishing %v", err, Check(key, Publish))
	}
}

func TestWhileEndsSoonAfterAccessIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lost, deadline := errors.New("the key was deleted"), time.Now().Add(time.Minute)
		ctx, stop := While(t.Context(), func() error {
			if time.Now().After(deadline) {
				return lost
			}
			return nil
		})
		defer stop()
		<-ctx.Done()
		if late := time.Since(deadline); late <= 0 || late > recheckInterval || !errors.Is(context.Cause(ctx), lost) {
			t.Errorf("it ended %v after the loss, with %v", late, context.Cause(ctx))
		}
	})
}
