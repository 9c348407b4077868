package catalog

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func setSpread(name string, spread bool) func(*Scope) error {
	return func(s *Scope) error {
		_, err := s.UpdateChannel(name, Edit[*hookwheelv1.Channel]{Set: &hookwheelv1.Channel{Spread: &spread}})
		return err
	}
}

func (f *fixture) wantRefused(change func(*Scope) error, text string) {
	f.t.Helper()
	if err := f.try(change); err == nil || !strings.Contains(err.Error(), text) {
		f.t.Errorf("got %v, want a refusal that says %q", err, text)
	}
}

func TestSpreadIsTurnedOnOnceAndKeepsItsPlacement(t *testing.T) {
	f := newFixture(t)
	f.change(addChannel("orders"))
	f.change(addEndpoint("early", "orders"))
	f.change(addEndpoint("apart"))
	f.wantRefused(setSpread("orders", true), "upgrade every node")
	f.table.SetClusterVersion(routing.VersionSpread)
	f.wantRefused(setSpread("system", true), `"system" cannot be spread`)
	f.change(setSpread("orders", false))
	f.change(setSpread("orders", true))
	f.wantRefused(setSpread("orders", false), "cannot be turned off")
	f.change(addEndpoint("late", "orders"))
	f.change(editEndpoint("late", &hookwheelv1.Endpoint{Channels: []string{"system"}}))
	if !f.routedEndpoint("early").Spread || !f.routedEndpoint("late").Spread || f.routedEndpoint("apart").Spread {
		t.Error("the endpoints that have had a spread channel are not those that say so")
	}
	f.wantRefused(editEndpoint("early", &hookwheelv1.Endpoint{Destination: &hookwheelv1.Endpoint_Cli{Cli: &hookwheelv1.Cli{}}}), "a listener does not read")

	f.change(editEndpoint("apart", &hookwheelv1.Endpoint{Channels: []string{"orders"}}))
	if !f.routedEndpoint("early").SpreadLater || !f.routedEndpoint("apart").SpreadLater || f.routedEndpoint("late").SpreadLater {
		t.Error("the endpoints that existed before they had a spread channel are not those that say so")
	}

	before := f.routedChannel("orders")
	must(t, f.Update(t.Context(), func(tx *Tx) error {
		tx.SetPartitions(4 * testPartitions)
		return nil
	}))
	f.change(func(s *Scope) error {
		if _, err := s.RotateChannelToken("orders"); err != nil {
			return err
		}
		_, err := s.CreateChannel(&hookwheelv1.Channel{Name: new("born"), Spread: new(true)})
		return err
	})
	after, born := f.routedChannel("orders"), f.routedChannel("born")
	old, wide := map[uint16]bool{}, map[uint16]bool{}
	for n := range 1000 {
		key := fmt.Sprint(n)
		if old[after.PartitionOf(key)], wide[born.PartitionOf(key)] = true, true; after.PartitionOf(key) != before.PartitionOf(key) {
			t.Fatalf("key %s moved when partitions were added", key)
		}
	}
	if len(old) != testPartitions || len(wide) != 4*testPartitions || !after.SpreadLater || born.SpreadLater {
		t.Errorf("keys use %d and %d partitions of %+v and %+v", len(old), len(wide), after, born)
	}
}

func TestAnOrderingThatSpreadCannotKeepIsRefusedFromEitherSide(t *testing.T) {
	perKey := hookwheelv1.Ordering_ORDERING_FIFO_PER_KEY.Enum()
	for _, ordered := range []*hookwheelv1.Endpoint{
		{Ordering: hookwheelv1.Ordering_ORDERING_FIFO.Enum()},
		{Ordering: perKey, OrderingKey: &hookwheelv1.OrderingKey{Source: &hookwheelv1.OrderingKey_Field{Field: "id"}}},
	} {
		f := newFixture(t)
		f.table.SetClusterVersion(routing.VersionSpread)
		for _, name := range []string{"plain", "spread"} {
			f.change(addChannel(name))
			f.change(addEndpoint("on-"+name, name))
		}
		f.change(editEndpoint("on-spread", &hookwheelv1.Endpoint{Ordering: perKey}))
		f.change(setSpread("spread", true))
		f.change(editEndpoint("on-plain", ordered))
		f.wantRefused(setSpread("plain", true), `endpoint "on-plain" asks for`)
		f.wantRefused(editEndpoint("on-spread", ordered), `channel "spread" is spread`)
		f.wantRefused(editEndpoint("on-plain", &hookwheelv1.Endpoint{Channels: []string{"plain", "spread"}}), `channel "spread" is spread`)
	}
}

func TestApplyJudgesSpreadByTheWholeConfiguration(t *testing.T) {
	f := newFixture(t)
	f.table.SetClusterVersion(routing.VersionSpread)
	apply := func(channel, ordering string) func(*Scope) error {
		request := &hookwheelv1.ApplyConfigRequest{Config: new(hookwheelv1.Config)}
		must(t, protojson.Unmarshal(fmt.Appendf(nil, `{"version": 1, "channels": [{"name": "a"%s}],
			"endpoints": [{"name": "b", "url": "https://receiver.test", "channels": ["a"], "ordering": %q}]}`, channel, ordering), request.Config))
		return func(s *Scope) error {
			_, err := s.Apply(t.Context(), request, Leftovers{})
			return err
		}
	}
	f.change(apply("", "ORDERING_FIFO"))
	f.wantRefused(apply(`, "spread": true`, "ORDERING_FIFO"), "channels[0].spread")
	f.change(apply(`, "spread": true`, "ORDERING_FIFO_PER_KEY"))
	f.change(apply("", "ORDERING_FIFO_PER_KEY"))
	f.change(func(s *Scope) error {
		channel, err := s.Channel("a")
		if !declareChannel(channel.GetSettings()).GetSpread() || !f.routedEndpoint("b").Spread {
			t.Errorf("the channel is exported as %v", declareChannel(channel.GetSettings()))
		}
		return err
	})
}
