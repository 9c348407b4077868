package catalog

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestSignOutsAreBoundedAndNeverUndone(t *testing.T) {
	f := newFixture(t)
	var key *record.Key
	f.change(func(s *Scope) (err error) {
		key, err = s.CreateKey(&hookwheelv1.Key{Name: new("viewer"), Role: hookwheelv1.Role_ROLE_VIEWER.Enum()}, NewToken())
		return err
	})
	session := func(n int) Session {
		return Session{Key: parseID(ids.Key, key.Settings.Id), ID: fmt.Append(nil, n), Expires: f.clock.Now().Add(time.Duration(n) * time.Second)}
	}
	const count, stillOpen = 2 * maxSignOuts, 2*maxSignOuts - 10
	var group errgroup.Group
	for n := range count {
		if n != stillOpen {
			group.Go(func() error { return f.SignOut(t.Context(), session(n)) })
		}
	}
	must(t, group.Wait())
	for n := range count + 1 {
		signedOut, err := f.SignedOut(session(n))
		if must(t, err); signedOut != (n != stillOpen && n != count) {
			t.Errorf("session %d: signed out is %v", n, signedOut)
		}
	}
	var stored record.SignOuts
	if must(t, stored.UnmarshalVT(f.value(signOutsKey(key.Settings.Id)))); len(stored.Sessions) != maxSignOuts {
		t.Errorf("%d sessions are stored", len(stored.Sessions))
	}
	f.change(func(s *Scope) error { return s.DeleteKey("viewer") })
	if must(t, f.SignOut(t.Context(), session(count))); f.value(signOutsKey(key.Settings.Id)) != nil {
		t.Error("the sign-outs have outlived their key")
	}
}
