package catalog

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// In each case one node's change is valid when it runs, and no longer when it
// reaches the log.
func TestRulesApplyAcrossNodes(t *testing.T) {
	failOver := func(from, to string) func(*Scope) error {
		return editEndpoint(from, &hookwheelv1.Endpoint{Failover: &to})
	}
	deleteChannel := func(s *Scope) error { return s.DeleteChannel("orders", "") }
	deleteKey := func(name string) func(*Scope) error { return func(s *Scope) error { return s.DeleteKey(name) } }
	for name, test := range map[string]struct {
		slow, quick func(*Scope) error
		want        string
	}{
		"one name":          {addChannel("new"), addChannel("new"), "already taken"},
		"cycle":             {failOver("a", "b"), failOver("b", "a"), "cycle"},
		"deleted channel":   {addEndpoint("c", "orders"), deleteChannel, "not found"},
		"new subscriber":    {deleteChannel, addEndpoint("c", "orders"), "subscribes"},
		"deleted failover":  {failOver("a", "b"), func(s *Scope) error { return s.DeleteEndpoint("b", "") }, "not found"},
		"both admin's keys": {deleteKey("admin"), deleteKey("second"), "last admin key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.change(addChannel("orders"))
			f.change(addEndpoint("a"))
			f.change(addEndpoint("b"))
			f.change(func(s *Scope) error {
				_, err := s.CreateKey(&hookwheelv1.Key{Name: new("second"), Role: hookwheelv1.Role_ROLE_ADMIN.Enum()}, NewToken())
				return err
			})
			release := f.pause(test.slow)
			f.peer().change(test.quick)
			if err := release(); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}

func TestSubscribersOfOneChannelDoNotConflict(t *testing.T) {
	f := newFixture(t)
	f.change(addChannel("orders"))
	runs := 0
	release := f.pause(func(s *Scope) error {
		runs++
		return addEndpoint("a", "orders")(s)
	})
	f.peer().change(addEndpoint("b", "orders"))
	must(t, release())
	if runs != 1 {
		t.Errorf("the transaction ran %d times", runs)
	}
}

func TestPlacement(t *testing.T) {
	f := newFixture(t)
	var channels, spread [testPartitions]int
	for i := range 2 * testPartitions {
		f.change(addChannel(fmt.Sprint("c", i)))
		channels[f.routedChannel(fmt.Sprint("c", i)).Partition]++
	}
	if channels != [...]int{2, 2, 2, 2} {
		t.Errorf("channels per partition = %v", channels)
	}

	const endpoints = maxNearChannel + 3*testPartitions
	f.change(func(s *Scope) error {
		for i := range endpoints {
			if err := addEndpoint(fmt.Sprint("e", i), "c1", "c0")(s); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range endpoints {
		if partition := f.routedEndpoint(fmt.Sprint("e", i)).Partition; i >= maxNearChannel {
			spread[partition]++
		} else if partition != f.routedChannel("c1").Partition {
			t.Fatalf("endpoint %d is not with its first channel", i)
		}
	}
	if spread != [...]int{3, 3, 3, 3} {
		t.Errorf("the overflow per partition = %v", spread)
	}
}

func TestNewPartitionsMoveNothing(t *testing.T) {
	f := newFixture(t)
	f.change(addChannel("a"))
	f.change(addChannel("b"))
	f.change(addEndpoint("e", "a"))
	f.change(func(s *Scope) error {
		s.tx.SetPartitions(6)
		if _, err := s.tx.CreateProject(s.actor, &hookwheelv1.Project{Name: new("later")}); err != nil {
			return err
		}
		return s.UpdateProject(Edit[*hookwheelv1.Project]{Set: &hookwheelv1.Project{HeaderPrefix: new("Acme")}})
	})
	f.change(editEndpoint("e", &hookwheelv1.Endpoint{Channels: []string{"b"}}))
	if got, want := f.routedEndpoint("e").Partition, f.routedChannel("a").Partition; got != want {
		t.Errorf("the endpoint moved from partition %d to %d", want, got)
	}
	early, later := f.table.FindProject(DefaultProject).JobPartitions, f.table.FindProject("later").JobPartitions
	if len(early) != testPartitions || len(later) != 6 || f.table.Partitions() != 6 {
		t.Errorf("job partitions %v and %v, of %d", early, later, f.table.Partitions())
	}
}

func TestRotation(t *testing.T) {
	now := time.Unix(1_000_000, 0)
	secrets := []*record.Secret{{Text: "secret-number-00"}}
	for _, step := range []struct {
		after, grace time.Duration
		number       int
		want         string // the number of each secret that signs, and for how long
	}{
		{0, 10 * time.Hour, 1, "01 00:10h0m0s"},
		{time.Hour, 20 * time.Hour, 2, "02 01:20h0m0s 00:9h0m0s"},
		{0, 20 * time.Hour, 2, "02 01:20h0m0s 00:9h0m0s"},
		{10 * time.Hour, 5 * time.Hour, 3, "03 02:5h0m0s 01:5h0m0s"},
		{0, 5 * time.Hour, 4, "04 03:5h0m0s 02:5h0m0s 01:5h0m0s"},
		{0, 5 * time.Hour, 5, "05 04:5h0m0s 03:5h0m0s 02:5h0m0s"},
		{0, 0, 6, "06"},
	} {
		now = now.Add(step.after)
		var err error
		secrets, _, err = Rotation{new(fmt.Sprintf("secret-number-%02d", step.number)), durationpb.New(step.grace)}.apply(secrets, now)
		must(t, err)
		var got []string
		for _, secret := range secrets {
			text := strings.TrimPrefix(secret.Text, "secret-number-")
			if secret.ExpireTime != nil {
				text += ":" + secret.ExpireTime.AsTime().Sub(now).String()
			}
			got = append(got, text)
		}
		if strings.Join(got, " ") != step.want {
			t.Fatalf("after rotating to %d: %v, want %s", step.number, got, step.want)
		}
	}
}

func TestAuditLog(t *testing.T) {
	f := newFixture(t)
	const secret, credential = "an-imported-signing-secret", "a-header-credential"
	token := NewToken()
	edit := editEndpoint("e", &hookwheelv1.Endpoint{Secret: new(secret), Headers: map[string]string{"Authorization": credential}})
	for _, change := range []func(*Scope) error{
		addChannel("c"),
		addEndpoint("e", "c"),
		edit,
		edit, // changes nothing
		func(s *Scope) error { return second(s.SetPaused("e", true)) },
		func(s *Scope) error { return second(s.SetPaused("e", false)) },
		func(s *Scope) error { return second(s.EndpointSecret("e")) },
		func(s *Scope) error { return second(s.RotateEndpointSecret("e", Rotation{})) },
		func(s *Scope) error { return second(s.ProjectSecret()) },
		func(s *Scope) error { return second(s.RotateProjectSecret(Rotation{})) },
		func(s *Scope) error { return second(s.RotateChannelToken("c")) },
		func(s *Scope) error {
			return second(s.CreateKey(&hookwheelv1.Key{Name: new("k"), Role: hookwheelv1.Role_ROLE_VIEWER.Enum()}, token))
		},
		func(s *Scope) error { return s.DeleteKey("k") },
		func(s *Scope) error { return s.DeleteEndpoint("e", "") },
		func(s *Scope) error { return s.DeleteChannel("c", "") },
	} {
		f.change(change)
	}
	wantRefusal(t, f.try(addChannel(systemChannel)), ErrExists)

	var got []string
	must(t, f.View(func(tx *Tx) error {
		for key, value := range tx.Scan("") {
			for _, hidden := range []string{secret, credential, token, adminToken} {
				if bytes.Contains(value, []byte(hidden)) {
					t.Errorf("%q holds %q", key, hidden)
				}
			}
		}
		for _, value := range tx.Scan("audit/") {
			entry := new(record.AuditEntry)
			must(t, entry.UnmarshalVT(value))
			if entry.Actor != "tester" || !entry.Time.AsTime().Equal(f.clock.Now()) {
				continue
			}
			if strings.HasSuffix(entry.Action, ".create") {
				entry.Fields = entry.Fields[:1]
			}
			got = append(got, fmt.Sprint(entry.Action, " ", entry.ObjectName, " ", entry.Fields))
		}
		return nil
	}))
	want := []string{
		"channel.create c [name]", "endpoint.create e [name]", "endpoint.update e [secret headers]",
		"endpoint.pause e [paused]", "endpoint.resume e [paused]", "endpoint.read_secret e []",
		"endpoint.rotate_secret e [secret]", "project.read_secret default []", "project.rotate_secret default [secret]",
		"channel.rotate_token c [ingest_url]", "key.create k [name]", "key.delete k []", "endpoint.delete e []", "channel.delete c []",
	}
	if !slices.Equal(got, want) {
		t.Errorf("audit log:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func second[T any](_ T, err error) error { return err }

func TestPageExaminesABoundedNumberOfObjects(t *testing.T) {
	f := newFixture(t)
	must(t, f.View(func(tx *Tx) error {
		s, err := tx.Scope(Actor{}, DefaultProject)
		must(t, err)
		for i := range maxExamined {
			must(t, addChannel(fmt.Sprint("a", i))(s))
		}
		must(t, second(s.CreateChannel(&hookwheelv1.Channel{Name: new("z"), Labels: map[string]string{"rare": ""}})))

		rare := Listing{Labels: map[string]string{"rare": ""}, Size: 10}
		page := s.Channels(rare)
		if len(page.Items) != 0 || page.Next == "" {
			t.Fatalf("first page: %d items, next %q; want none, and more to come", len(page.Items), page.Next)
		}
		rare.After = page.Next
		if page = s.Channels(rare); len(page.Items) != 1 || page.Next != "" {
			t.Fatalf("second page: %d items, next %q; want 1 and the end", len(page.Items), page.Next)
		}
		return nil
	}))
}
