package history

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

// fixture is a small run that keeps every promise, with the blemishes that are
// allowed: repeats, refusals and lapsed limits.
type fixture struct {
	History
	Records
	Rules
}

func eventID(number int) ID { return NewID(fmt.Sprint("evt_", number)) }

func (f *fixture) event(stream Stream, at time.Duration) int {
	number := len(f.Events)
	f.Events = append(f.Events, stream)
	f.submit(number, at, 200)
	return number
}

func (f *fixture) submit(number int, at time.Duration, status int) *Submission {
	f.Submissions = append(f.Submissions, Submission{Span: Span{at, at + ms}, Event: number, Node: 1, Status: status, EventID: eventID(number)})
	return &f.Submissions[len(f.Submissions)-1]
}

func (f *fixture) refused(at time.Duration, status int) {
	f.Events = append(f.Events, Bulk)
	f.submit(len(f.Events)-1, at, status)
}

func (f *fixture) arrive(number int, endpoint Endpoint, at time.Duration) *Arrival {
	f.Arrivals = append(f.Arrivals, Arrival{
		Span: Span{at, at + 10*ms}, Event: number, Endpoint: endpoint, Intact: true, Taken: true,
		EventID: eventID(number), DeliveryID: NewID(fmt.Sprint("dlv_", number, endpoint)),
	})
	return &f.Arrivals[len(f.Arrivals)-1]
}

func (f *fixture) bulk(at time.Duration) {
	number := f.event(Bulk, at)
	f.arrive(number, BulkNear, at+2*ms)
	f.arrive(number, BulkFar, at+5*ms)
}

func (f *fixture) burst(endpoint Endpoint, count int, at, gap time.Duration) {
	for i := range count {
		f.arrive(f.event(endpoint.Stream(), 0), endpoint, at+time.Duration(i)*gap)
	}
}

// pair adds two events in different partitions, of which the first fails once at each endpoint.
// Where they have ordering keys, the second overtakes it.
func (f *fixture) pair(stream Stream) {
	first, second, secondAt := f.event(stream, 0), f.event(stream, 0), 200*ms
	f.Submissions[len(f.Submissions)-1].Partition = 1
	if stream.InOrder() && stream.Spreads() {
		f.Keyed, secondAt = append(f.Keyed, KeyedEvent{first, 1}, KeyedEvent{second, 2}), 50*ms
	}
	if stream.Races() {
		f.RacingKeys = append(f.RacingKeys, Key(first), Key(second))
	}
	for endpoint := range Endpoints {
		if endpoint.Stream() == stream {
			failed := f.arrive(first, endpoint, ms)
			failed.Taken, failed.BatchSize = false, 2
			f.arrive(first, endpoint, 100*ms)
			f.arrive(second, endpoint, secondAt)
		}
	}
}

func (f *fixture) first(endpoint Endpoint) *Arrival {
	return &f.Arrivals[slices.IndexFunc(f.Arrivals, func(a Arrival) bool { return a.Endpoint == endpoint })]
}

func (f *fixture) drop(endpoint Endpoint) {
	f.Arrivals = slices.DeleteFunc(f.Arrivals, func(a Arrival) bool { return a.Endpoint == endpoint })
}

func newFixture() *fixture {
	f := &fixture{Rules: Rules{MinEvents: 1, Replicas: 3, MaxConcurrency: 2, RatePerSecond: 10, Timeout: time.Second}}
	f.Released, f.Pending = time.Minute, map[ID]bool{}
	f.Lapses, f.Graceful = []Span{{20 * time.Second, 25 * time.Second}}, []Span{{30 * time.Second, 35 * time.Second}}
	f.Minorities = []Minority{{Span{40 * time.Second, 42 * time.Second}, 1}}
	f.Groups = []Group{{"partition 0", map[string]string{"a": "1f", "b": "1f", "c": "1f"}}}

	f.bulk(0)
	f.arrive(0, BulkFar, time.Second) // Repeated after a crash.
	f.bulk(31 * time.Second)
	f.refused(41*time.Second, 503)
	f.refused(10*time.Second, 0)
	f.bulk(42*time.Second - ms/2) // It waits until the minority was over.

	racing := f.event(Racing, 0)
	f.submit(racing, 0, 202)
	f.arrive(racing, RacingEndpoint, ms)
	f.RacingKeys = []string{Key(racing)}

	failing := f.event(Failing, 0)
	f.arrive(failing, Primary, ms).Taken = false
	f.arrive(failing, Primary, 2*ms).Taken = false
	f.arrive(failing, Backup, 3*ms)
	f.Primaries = []Delivery{{ID: NewID("dlv_p"), Event: eventID(failing), Dead: true}}
	f.Backups = []Delivery{{ID: NewID("dlv_b"), Event: eventID(failing), FailoverOf: NewID("dlv_p")}}

	head := f.event(Ordered, 0)
	f.arrive(head, OrderedEndpoint, ms).Taken = false
	f.arrive(head, OrderedEndpoint, 100*ms)
	f.burst(OrderedEndpoint, 2, 200*ms, 100*ms)
	f.arrive(head, OrderedEndpoint, time.Second) // From a deposed leader.

	f.burst(PausedEndpoint, 1, f.Released, 0)
	f.burst(NarrowEndpoint, 20, 0, 5*ms)
	f.burst(NarrowEndpoint, 4, 21*time.Second, 0)
	f.burst(PacedEndpoint, 100, 0, 100*ms)
	f.burst(PacedEndpoint, 10, 15*time.Second, 0) // Bunched by a stall.
	f.burst(PacedEndpoint, 50, f.Released, 0)

	for stream := range Streams {
		if f.Streams = append(f.Streams, stream); stream >= Batched {
			f.pair(stream)
		}
	}
	return f
}

func (f *fixture) broken() (names []string) {
	for _, invariant := range Check(f.History, f.Records, f.Rules).Invariants {
		if invariant.Violations > 0 {
			names = append(names, invariant.Name)
		}
	}
	return names
}

func TestASoundRunPasses(t *testing.T) {
	f := newFixture()
	verdict := Check(f.History, f.Records, f.Rules)
	for _, invariant := range verdict.Invariants {
		if invariant.Violations > 0 || invariant.Checked == 0 {
			t.Errorf("%+v; want cases and no violation", invariant)
		}
	}
	if verdict.Acknowledged != len(f.Events)-2 || verdict.Unacknowledged != 2 || verdict.Duplicated != 2 {
		t.Errorf("got %+v; want all but 2 acknowledged, and 2 duplicates", verdict)
	}
}

func TestEveryCheckCatchesAPlantedFault(t *testing.T) {
	plants := []struct {
		name, want string
		plant      func(*fixture)
	}{
		{"one arm of a fan-out never arrives", NothingLost, func(f *fixture) { f.drop(BulkFar) }},
		{"a failed attempt is never retried", NothingLost, func(f *fixture) { f.first(RacingEndpoint).Taken = false }},
		{"the failover never arrives", NothingLost, func(f *fixture) { f.drop(Backup) }},
		{"a body changed", NothingAltered, func(f *fixture) { f.first(BulkNear).Intact = false }},
		{"an event at another's endpoint", NothingAltered, func(f *fixture) { f.arrive(0, PausedEndpoint, 0) }},
		{"an event that was never sent", NothingAltered, func(f *fixture) { f.arrive(9999, BulkNear, 0) }},
		{"an unrecognisable body", NothingAltered, func(f *fixture) { f.arrive(-1, BulkNear, 0) }},
		{"pending for good", NothingStuck, func(f *fixture) { f.Pending[f.first(PausedEndpoint).EventID] = true; f.drop(PausedEndpoint) }},
		{"a repeat under a new delivery id", SameIDs, func(f *fixture) { f.arrive(0, BulkNear, 0).DeliveryID = NewID("dlv_x") }},
		{"a repeat under a new event id", SameIDs, func(f *fixture) { f.arrive(0, BulkNear, 0).EventID = NewID("evt_x") }},
		{"racers told different ids", SameIDs, func(f *fixture) { f.submit(f.first(RacingEndpoint).Event, 0, 202).EventID = NewID("evt_x") }},
		{"a key stored twice", OneEventPerKey, func(f *fixture) { f.RacingKeys = append(f.RacingKeys, f.RacingKeys[0]) }},
		{"a key not stored", OneEventPerKey, func(f *fixture) { f.RacingKeys = nil }},
		{"two failovers", OneFailover, func(f *fixture) { f.Backups = append(f.Backups, f.Backups[0]) }},
		{"no failover", OneFailover, func(f *fixture) { f.Backups = nil }},
		{"a failover of nothing", OneFailover, func(f *fixture) { f.Backups = append(f.Backups, Delivery{ID: NewID("dlv_x")}) }},
		{"no records at all", OneFailover, func(f *fixture) { f.Primaries, f.Backups = nil, nil }},
		{"a retry is overtaken", InOrder, func(f *fixture) { f.arrive(f.first(OrderedEndpoint).Event+1, OrderedEndpoint, 50*ms) }},
		{"a batch is out of order", InOrder, func(f *fixture) {
			head := f.first(BatchedOrderedEndpoint).Event
			f.arrive(head+1, BatchedOrderedEndpoint, 50*ms)
			f.arrive(head, BatchedOrderedEndpoint, 50*ms)
		}},
		{"a retry with the same key is overtaken", InOrder, func(f *fixture) { f.Keyed[len(f.Keyed)-1].Key = 1 }},
		{"a key from before the spread is stored again", OneEventPerKey, func(f *fixture) {
			f.RacingKeys = append(f.RacingKeys, Key(f.first(LateKeyedEndpoint).Event))
		}},
		{"each partition applies the limit alone", ConcurrencyKept, func(f *fixture) {
			for range 3 {
				f.arrive(f.first(SpreadNarrow).Event, SpreadNarrow, time.Second)
			}
		}},
		{"events come singly", BatchesUsed, func(f *fixture) { f.first(SpreadBatched).BatchSize = 1 }},
		{"a channel stays in its partition", SpreadUsed, func(f *fixture) { f.Submissions[len(f.Submissions)-1].Partition = 0 }},
		{"sent while paused", PauseKept, func(f *fixture) { f.first(PausedEndpoint).Start = time.Second }},
		{"one too many at once", ConcurrencyKept, func(f *fixture) { f.burst(NarrowEndpoint, 3, time.Second, ms) }},
		{"twice the rate", RateKept, func(f *fixture) { f.burst(PacedEndpoint, 30, 50*time.Second, 50*ms) }},
		{"a node forgot a channel", OnlyUnavailable, func(f *fixture) { f.refused(0, 404) }},
		{"a minority acknowledges", MinoritySilent, func(f *fixture) { f.bulk(41 * time.Second) }},
		{"503 in a rolling restart", GracefulRestart, func(f *fixture) { f.refused(31*time.Second, 503) }},
		{"no answer in a rolling restart", GracefulRestart, func(f *fixture) { f.refused(31*time.Second, 0) }},
		{"a replica differs", EqualReplicas, func(f *fixture) { f.Groups[0].Hashes["c"] = "2e" }},
		{"a replica is missing", EqualReplicas, func(f *fixture) { delete(f.Groups[0].Hashes, "c") }},
		{"no hashes", EqualReplicas, func(f *fixture) { f.Groups[0].Hashes = map[string]string{"a": "", "b": "", "c": ""} }},
		{"no groups", EqualReplicas, func(f *fixture) { f.Groups = nil }},
		{"too few events", EnoughTraffic, func(f *fixture) { f.MinEvents = 4 }},
		{"the limits were never binding", EnoughTraffic, func(f *fixture) { f.Lapses = []Span{{0, time.Hour}} }},
	}
	caught := map[string]bool{}
	for _, p := range plants {
		f := newFixture()
		p.plant(f)
		if got := f.broken(); !slices.Equal(got, []string{p.want}) {
			t.Errorf("%s: broke %q; want only %q", p.name, got, p.want)
		}
		caught[p.want] = true
	}
	for _, invariant := range Check(History{}, Records{}, Rules{}).Invariants {
		if !caught[invariant.Name] {
			t.Errorf("no planted fault for %q", invariant.Name)
		}
	}
}

func TestMissingListsWhatIsOwed(t *testing.T) {
	f := newFixture()
	if missing := Missing(f.History); len(missing) != 0 {
		t.Fatalf("got %v; want nothing", missing)
	}
	want := f.first(PausedEndpoint).EventID
	f.drop(PausedEndpoint)
	if missing := Missing(f.History); !slices.Equal(missing, []ID{want}) {
		t.Errorf("got %v; want %v", missing, want)
	}
}

func TestRecoveryCountsOnlyNewEvents(t *testing.T) {
	f := &fixture{}
	f.bulk(1100 * ms) // Made before the leader was gone.
	f.Kills = []Kill{{At: time.Second, FirstEvent: len(f.Events)}}
	f.refused(1200*ms, 503)
	f.bulk(1900 * ms)
	f.bulk(3000 * ms)
	if got, want := Recoveries(f.History), []Recovery{{Acceptance: 901 * ms, Delivery: 905 * ms}}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}

func TestLimitsAreBoundOnlyOutsideLapses(t *testing.T) {
	f := &fixture{}
	f.burst(NarrowEndpoint, 1, time.Second, 0)
	f.burst(SpreadNarrow, 1, time.Second, 0)
	f.burst(PacedEndpoint, 1, 3*time.Second, 0)
	if LimitsBound(f.History, 2*time.Second) || !LimitsBound(f.History, 4*time.Second) {
		t.Error("want the limits bound only once each endpoint has had an arrival")
	}
	if f.Lapses = []Span{{0, 2 * time.Second}}; LimitsBound(f.History, 4*time.Second) {
		t.Error("an excused arrival counted")
	}
}
