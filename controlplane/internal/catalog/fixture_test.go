package catalog

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	adminToken     = "an-admin-token-for-the-tests"
	testPartitions = 4
)

// fixture is an initialized catalog on a real Raft group of one.
type fixture struct {
	*Catalog
	t     testing.TB
	clock *clock.Manual
	stop  func()
}

func newFixture(t testing.TB) *fixture { return openFixture(t, t.TempDir()) }

func openFixture(t testing.TB, dir string) *fixture {
	t.Helper()
	logger := slog.New(slog.DiscardHandler)
	host, err := raftlog.Open(raftlog.Config{Dir: dir, NodeID: "node", Logger: logger})
	must(t, err)
	f := &fixture{t: t, clock: clock.NewManual(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	f.Catalog = New(routing.NewTable(), f.clock, logger)
	f.stop = func() {
		f.stop = func() {}
		must(t, host.Close())
	}
	t.Cleanup(func() { f.stop() })
	config := f.GroupConfig()
	config.Bootstrap = []raftlog.NodeID{"node"}
	group, err := host.Start(config)
	must(t, err)
	f.Attach(host, group)
	must(t, f.Initialize(t.Context(), testPartitions, adminToken))
	return f
}

// peer returns a catalog with a queue of its own on the same group, so that its
// transactions race with the fixture's as another node's would.
func (f *fixture) peer() *fixture {
	peer := &fixture{t: f.t, clock: f.clock, Catalog: New(f.table, f.clock, f.logger)}
	peer.Attach(f.attached())
	peer.advance(f.Index())
	f.Watch(peer.advance)
	return peer
}

// try changes the default project in a transaction of its own.
func (f *fixture) try(change func(*Scope) error) error {
	return f.Update(f.t.Context(), func(tx *Tx) error {
		s, err := tx.Scope(Actor{Name: "tester"}, DefaultProject)
		if err != nil {
			return err
		}
		return change(s)
	})
}

func (f *fixture) change(change func(*Scope) error) {
	f.t.Helper()
	must(f.t, f.try(change))
}

func (f *fixture) value(key string) (value []byte) {
	f.t.Helper()
	must(f.t, f.View(func(tx *Tx) error {
		value = tx.Get(key)
		return nil
	}))
	return value
}

func (f *fixture) routedChannel(name string) *routing.Channel {
	return f.table.FindChannel(f.table.FindProject(DefaultProject).ID, name)
}

func (f *fixture) routedEndpoint(name string) *routing.Endpoint {
	return f.table.FindEndpoint(f.table.FindProject(DefaultProject).ID, name)
}

func addChannel(name string) func(*Scope) error {
	return func(s *Scope) error {
		_, err := s.CreateChannel(&hookwheelv1.Channel{Name: &name})
		return err
	}
}

func addEndpoint(name string, channels ...string) func(*Scope) error {
	return func(s *Scope) error {
		_, err := s.CreateEndpoint(&hookwheelv1.Endpoint{
			Name: &name, Channels: channels, Destination: &hookwheelv1.Endpoint_Url{Url: "https://receiver.test/" + name},
		})
		return err
	}
}

func editEndpoint(name string, set *hookwheelv1.Endpoint) func(*Scope) error {
	return func(s *Scope) error {
		_, err := s.UpdateEndpoint(name, Edit[*hookwheelv1.Endpoint]{Set: set})
		return err
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one of the kind %q", err, kind)
	}
}
