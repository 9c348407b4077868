package routing

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

func TestFindStaysWithinTheProject(t *testing.T) {
	table := apply(t, NewTable(), oneOfEach(t, "", "", ""))
	mine, other := numbered(theProject), numbered(99)
	for _, reference := range []string{"default", ids.Project.Format(mine)} {
		if p := table.FindProject(reference); p == nil || p.ID != mine {
			t.Errorf("%s found %v", reference, p)
		}
	}
	for _, reference := range []string{"channel-2", ids.Channel.Format(numbered(theChannel))} {
		if table.FindChannel(mine, reference) == nil || table.FindChannel(other, reference) != nil {
			t.Errorf("%s is not found by its project alone", reference)
		}
	}
	for _, reference := range []string{"endpoint-3", ids.Endpoint.Format(numbered(theEndpoint))} {
		if table.FindEndpoint(mine, reference) == nil || table.FindEndpoint(other, reference) != nil {
			t.Errorf("%s is not found by its project alone", reference)
		}
	}
	if table.FindProject("Default") != nil || table.FindChannel(mine, "endpoint-3") != nil {
		t.Error("a name matched in another case, or of another kind")
	}
}

func TestOldNamesAndTokensStopWorking(t *testing.T) {
	table := apply(t, NewTable(), oneOfEach(t, "", "", ""))
	rotated, tokenless := channelSource(t, theChannel, `"name": "renamed"`), channelSource(t, 9, `"name": "channel-2"`)
	rotated.Token, tokenless.Token = "rotated", ""
	apply(t, table, Update{Projects: []ProjectSource{projectSource(t, `"name": "main"`)}, Channels: []ChannelSource{tokenless, rotated}})
	if table.ChannelByToken([]byte("token-2")) != nil || table.ChannelByToken(nil) != nil || table.FindProject("default") != nil {
		t.Error("an old name or token still works")
	}
	if table.ChannelByToken([]byte("rotated")) == nil || table.FindChannel(numbered(theProject), "channel-2") != table.Channel(numbered(9)) {
		t.Error("a new name or token does not work")
	}
	apply(t, table, Update{Deleted: []ids.ID{numbered(theProject), numbered(theChannel), numbered(9), numbered(theEndpoint), numbered(theKey), numbered(99)}})
	if !reflect.DeepEqual(table.contents, newContents()) {
		t.Errorf("deleting everything left %+v", table.contents)
	}
}

func TestAuthenticate(t *testing.T) {
	source := keySource(t, `"expire_time": "2031-03-04T05:06:07Z", "channels": ["`+ids.Channel.Format(numbered(theChannel))+`"]`)
	table := apply(t, NewTable(), Update{Keys: []KeySource{source}})
	key, err := table.Authenticate("key-token", testTime().Add(-1))
	if err != nil || key.Name != "ci" || len(key.Channels) != 1 || key.Channels[0] != numbered(theChannel) {
		t.Fatalf("got %+v, %v", key, err)
	}
	for token, want := range map[string]error{"key-token": ErrExpiredKey, "key-toke": ErrUnknownKey, "": ErrUnknownKey} {
		if key, err := table.Authenticate(token, testTime()); key != nil || !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", token, err, want)
		}
	}
	key, err = apply(t, table, Update{Keys: []KeySource{keySource(t, "")}}).Authenticate("key-token", testTime())
	if err != nil || len(key.Channels) > 0 {
		t.Errorf("with no limits: got %+v, %v", key, err)
	}
}

func TestWatchersHearWhatChanged(t *testing.T) {
	table := NewTable()
	var heard Change
	table.Watch(func(change Change) {
		if heard = change; table.Index() != change.Index {
			t.Errorf("told of %d while the table is at %d", change.Index, table.Index())
		}
	})
	first, second := numbered(theEndpoint), numbered(9)
	project := func(fields string) []ProjectSource { return []ProjectSource{projectSource(t, fields)} }
	for n, step := range []struct {
		update Update
		want   Change
	}{
		{oneOfEach(t, "", "", ""), Change{Endpoints: []ids.ID{first}, Partitions: true}},
		{Update{Partitions: 4, Endpoints: []EndpointSource{endpointSource(t, 9, "")}}, Change{Endpoints: []ids.ID{second}}},
		{Update{Partitions: 6, Projects: project(`"payload_retention": "60s"`)}, Change{Partitions: true}},
		{Update{Projects: project(`"header_prefix": "Acme"`), Endpoints: []EndpointSource{endpointSource(t, 9, "")}}, Change{Endpoints: []ids.ID{first, second}}},
		{Update{Deleted: []ids.ID{second, numbered(theKey)}}, Change{Endpoints: []ids.ID{second}}},
		{Update{Reset: true}, Change{Endpoints: []ids.ID{first}}},
	} {
		step.update.Index, step.want.Index = uint64(n+1), uint64(n+1)
		if apply(t, table, step.update); !reflect.DeepEqual(heard, step.want) {
			t.Errorf("heard %+v, want %+v", heard, step.want)
		}
	}
	if table.Partitions() != 6 {
		t.Errorf("there are %d partitions", table.Partitions())
	}
}

func TestAProjectsChangeReachesItsEndpoints(t *testing.T) {
	const endpoint = `"headers": {"Acme-Attempt": "mine"}, "event_types": ["a.*"], "timeout": "2s"`
	table := apply(t, NewTable(), oneOfEach(t, "", "", endpoint))
	for _, fields := range []string{`"egress": {"allow_http": true}`, `"header_prefix": "Acme"`, ``} {
		before := table.Endpoint(numbered(theEndpoint))
		apply(t, table, Update{Projects: []ProjectSource{projectSource(t, fields)}})
		fresh := apply(t, NewTable(), oneOfEach(t, fields, "", endpoint))
		got := table.Subscribers(numbered(theChannel))
		if !reflect.DeepEqual(got, fresh.Subscribers(numbered(theChannel))) || reflect.DeepEqual(got[0], before) {
			t.Errorf("%s: the endpoint is not as if it were loaded afresh", fields)
		}
	}
}

func TestABrokenEndpointWaits(t *testing.T) {
	for _, fields := range []string{`"url": "nonsense"`, `"timeout": "90s"`} {
		update := oneOfEach(t, "", "", fields+`, "event_types": ["a"], "ordering": "ORDERING_FIFO"`)
		update.Endpoints = append(update.Endpoints, endpointSource(t, 9, "", theChannel))
		table := NewTable()
		if err := table.Apply(update); err == nil || !strings.Contains(err.Error(), ids.Endpoint.Format(numbered(theEndpoint))) {
			t.Errorf("%s: Apply reported %v", fields, err)
		}
		broken := table.Endpoint(numbered(theEndpoint))
		if !broken.Paused || broken.Fault == nil || !broken.Ordered() || !broken.WantsType("a") || broken.WantsType("b") {
			t.Errorf("%s: the endpoint is %+v", fields, broken)
		}
		if len(table.Subscribers(numbered(theChannel))) != 2 || table.Endpoint(numbered(9)).Paused || table.Index() != 1 {
			t.Errorf("%s: the rest of the update did not take effect", fields)
		}
		apply(t, table, Update{Endpoints: []EndpointSource{endpointSource(t, theEndpoint, "")}})
		if corrected := table.Endpoint(numbered(theEndpoint)); corrected.Paused || corrected.Fault != nil {
			t.Errorf("%s: once corrected it is %+v", fields, corrected)
		}
	}
}

func TestABrokenOrMissingProjectSendsNothing(t *testing.T) {
	broken, missing := oneOfEach(t, `"egress": {"proxy_url": "nonsense"}`, "", ""), oneOfEach(t, "", "", "")
	missing.Projects = nil
	for _, update := range []Update{broken, missing} {
		table := NewTable()
		if err := table.Apply(update); err == nil || !table.Endpoint(numbered(theEndpoint)).Paused {
			t.Errorf("Apply reported %v, and the endpoint is %+v", err, table.Endpoint(numbered(theEndpoint)))
		}
		if project := table.Project(numbered(theProject)); project != nil {
			if _, err := project.JobTarget("https://a.test", true); err == nil {
				t.Error("a job would go around the proxy")
			}
		}
		if apply(t, table, Update{Projects: []ProjectSource{projectSource(t, "")}}).Endpoint(numbered(theEndpoint)).Paused {
			t.Error("the endpoint still waits after the project was corrected")
		}
	}
}

func TestOtherBrokenObjectsLoseNothingAndOpenNothing(t *testing.T) {
	table := apply(t, NewTable(), oneOfEach(t, "", "", ""))
	update := oneOfEach(t, `"payload_retention": "3153600000s"`, `"max_body_bytes": -1, "publish_only": true`, `"name": "no longer allowed"`)
	update.Reset, update.Keys[0] = false, keySource(t, `"channels": ["nonsense"]`)
	for n := range 50 {
		update.Channels = append(update.Channels, channelSource(t, 100+n, `"methods": [""]`))
	}
	if err := table.Apply(update); err == nil || !strings.HasSuffix(err.Error(), "and 43 more") {
		t.Errorf("Apply reported %v", err)
	}
	if channel := table.ChannelByToken([]byte("token-2")); channel == nil || channel.MaxBodyBytes != MaxBodyBytes || !channel.PublishOnly {
		t.Errorf("the channel is %+v", channel)
	}
	if project := table.Project(numbered(theProject)); project.PayloadRetention != maxRetention || table.Endpoint(numbered(theEndpoint)).Paused {
		t.Errorf("the project is %+v", project)
	}
	if _, err := table.Authenticate("key-token", testTime()); err == nil {
		t.Error("the broken key works")
	}
}

func describe(endpoints []*Endpoint) (lines []string) {
	for _, e := range endpoints {
		lines = append(lines, fmt.Sprint(e.Name, " version ", e.MaxConcurrency))
	}
	slices.Sort(lines)
	return lines
}

func TestTableMatchesAModel(t *testing.T) {
	const channels = 4
	random := rand.New(rand.NewPCG(1, 1))
	table := apply(t, NewTable(), Update{Projects: []ProjectSource{projectSource(t, "")}})
	model := map[int]EndpointSource{}
	var shared [channels][]*Endpoint
	var lentLines [channels][]string
	for step := range 3000 {
		var update Update
		for _, offset := range random.Perm(15)[:random.IntN(4)] {
			n := 100 + offset
			if random.IntN(4) == 0 {
				delete(model, n)
				update.Deleted = append(update.Deleted, numbered(n))
				continue
			}
			listed := []int{10 + random.IntN(channels), 10 + random.IntN(channels), 10 + random.IntN(channels)}
			model[n] = endpointSource(t, n, fmt.Sprint(`"max_concurrency": `, step), listed[:random.IntN(4)]...)
			update.Endpoints = append(update.Endpoints, model[n])
		}
		if random.IntN(10) == 0 {
			update.Projects = []ProjectSource{projectSource(t, fmt.Sprintf(`"header_prefix": "P%d"`, step))}
			if update.Reset = random.IntN(4) == 0; update.Reset {
				update.Endpoints = slices.Collect(maps.Values(model))
			}
		}
		apply(t, table, update)

		channel := random.IntN(channels) // The others stay unread, and are edited in place.
		if got := describe(shared[channel]); !slices.Equal(got, lentLines[channel]) {
			t.Fatalf("step %d: a reader's list changed from %v to %v", step, lentLines[channel], got)
		}
		var want []string
		for _, source := range model {
			if slices.Contains(source.Message.GetChannels(), ids.Channel.Format(numbered(10+channel))) {
				want = append(want, fmt.Sprint(source.Message.GetName(), " version ", source.Message.GetMaxConcurrency()))
			}
		}
		slices.Sort(want)
		shared[channel] = table.Subscribers(numbered(10 + channel))
		if lentLines[channel] = describe(shared[channel]); !slices.Equal(lentLines[channel], want) {
			t.Fatalf("step %d: the subscribers are %v, want %v", step, lentLines[channel], want)
		}
	}
}

func TestReadersNeverMissASubscriber(t *testing.T) {
	const steady, passing = 20, 500
	whole := oneOfEach(t, "", "", "")
	whole.Endpoints = []EndpointSource{endpointSource(t, passing, "", theChannel)}
	for n := range steady {
		whole.Endpoints = append(whole.Endpoints, endpointSource(t, 100+n, "", theChannel))
	}
	table := apply(t, NewTable(), whole)

	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	var reads atomic.Int64
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				seen := map[ids.ID]bool{numbered(passing): true}
				for _, e := range table.Subscribers(numbered(theChannel)) {
					seen[e.ID] = true
				}
				if len(seen) != steady+1 || table.ChannelByToken([]byte("token-2")) == nil {
					t.Errorf("a reader saw %d of %d subscribers, or no channel", len(seen)-1, steady)
					return
				}
				reads.Add(1)
			}
		})
	}
	for round := 0; (round < 100 || reads.Load() < 1000) && !t.Failed(); round++ {
		apply(t, table, Update{Deleted: []ids.ID{numbered(passing)}})
		apply(t, table, Update{Channels: whole.Channels, Endpoints: whole.Endpoints[:2]})
		apply(t, table, Update{Projects: []ProjectSource{projectSource(t, `"header_prefix": "Acme"`)}})
		apply(t, table, whole)
	}
}

func TestReadsDoNotAllocate(t *testing.T) {
	update := oneOfEach(t, "", "", `"event_types": ["invoice.*"]`)
	longToken := strings.Repeat("k", 200)
	update.Keys[0].Hash = HashToken(longToken)
	table, channelToken := apply(t, NewTable(), update), []byte("token-2")
	allocations := testing.AllocsPerRun(100, func() {
		key, _ := table.Authenticate(longToken, time.Time{})
		channel := table.Channel(table.ChannelByToken(channelToken).ID)
		e := table.Endpoint(table.Subscribers(channel.ID)[0].ID)
		policy, _ := table.Retry(e, channel.ID)
		if policy == nil || key.Project != channel.Project || !e.WantsType("invoice.paid") || e.Lane(channel.ID, "", nil, nil) != nil ||
			channel.Dedupe.Extract(nil, nil) != "" || table.FindChannel(table.Project(key.Project).ID, "channel-2") != channel {
			t.Error("a look-up went wrong")
		}
	})
	if allocations != 0 {
		t.Errorf("routing an event takes %v allocations", allocations)
	}
}
