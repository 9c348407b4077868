package replay

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

func TestAReplayCountsWhatItCannotSend(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		off, deleted, working := f.endpoint(0), f.endpoint(1), f.endpoint(2)
		f.fill(1, dead, off)
		f.Clock.Advance(payloadRetention)
		f.fill(1, dead, off, deleted, working)
		f.Configure(routing.Update{Deleted: []ids.ID{deleted}})
		f.edit(off, disabled)

		replay := f.replayOf(deadLetters(), ids.ID{})
		f.previewAndRun(replay, &record.Counts{Selected: 4, Created: 1, Skipped: 1, Expired: 1, Undeliverable: 1})
		f.requireCount(withStatus(skipped), 1)
		f.requireCount(deadLetters(), 3)
		want := " has made its deliveries, which may not have arrived. Selected: 4, new deliveries: 1, skipped: 1, expired: 1, undeliverable: 1."
		if got := f.notification.Load().Text; got != "Replay "+ids.Replay.Format(replay.ID)+want {
			t.Errorf("the notification says %q", got)
		}
	})
}

func TestAMissingPayloadCountsAsExpired(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		events := f.fill(3, pending)
		deadline := events[0].Time().Add(payloadRetention).UnixMilli()
		must(t, f.Stores[0].Delete(keys.Chunk(nil, deadline, events[0], 0), pebble.NoSync))
		f.run(f.replayOfEvents(f.endpoint(1)), &record.Counts{Selected: 3, Created: 2, Expired: 1})
	})
}

func TestAReplayToADeletedEndpointCountsEachMatchOnce(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.fill(5, dead, f.endpoint(0), f.endpoint(1))
		f.previewAndRun(f.replayOf(deadLetters(), f.NewID(0)), &record.Counts{Selected: 10, Undeliverable: 10})
	})
}

func TestAJobIsReplayedOnlyToItsOwnURL(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		_, delivery := f.job()
		f.end(delivery, dead)
		f.previewAndRun(f.replayOf(deadLetters(), f.endpoint(0)), &record.Counts{Selected: 1, Undeliverable: 1})
		f.previewAndRun(f.replayOf(deadLetters(), ids.ID{}), &record.Counts{Selected: 1, Created: 1})
	})
}

func TestAnEndpointThatTheTableHasYetToLearnOfIsNotCountedAsDeleted(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		endpoint := f.endpoint(0)
		f.Configure(routing.Update{Deleted: []ids.ID{endpoint}})
		event := f.NewID(0)
		command := f.acceptance(event, f.channel, &record.Recipient{Queue: endpoint[:]})
		command.GetAccept().CatalogIndex += 2 // The next update lists the replay, and the one after it the endpoint.
		f.Apply(0, command)
		f.end(event.Derive(0, 0), dead)

		replay := f.replayOf(deadLetters(), ids.ID{})
		f.begin(replay)
		f.edit(endpoint)
		f.awaitEnding(replay, &record.Counts{Selected: 1, Created: 1})
	})
}

func TestAReplayOfEventsResolvesItsTargetsDeadLetters(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		repaired, other := f.endpoint(1), f.endpoint(0)
		f.fill(1, dead, repaired, other)
		f.previewAndRun(f.replayOfEvents(repaired), &record.Counts{Selected: 1, Created: 1})
		if left := f.list(deadLetters()); len(left) != 1 || left[0].Endpoint != ids.Endpoint.Format(other) {
			t.Errorf("the dead letters are %v", left)
		}
	})
}

func TestAReplayDoesNotSendWhatSucceededAfterItWasAskedFor(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		_, deliveries := f.publish(f.endpoint(0))
		replay := askedAt(f.Clock.Now(), f.replayOf(withID(deliveries[0]), ids.ID{}))
		// The partition learns of the replay late, and only after the delivery has succeeded.
		f.Clock.Advance(time.Minute)
		f.end(deliveries[0], succeeded)
		f.Clock.Advance(time.Second)
		f.run(replay, &record.Counts{Selected: 1, Pending: 1})
	})
}

func TestOverlappingReplaysSendEachDeadLetterOnce(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		const events = 3 * partition.FanOutBatch
		f.fill(events, dead, f.endpoint(0))
		first, second := f.replayOf(deadLetters(), ids.ID{}), f.replayOf(deadLetters(), ids.ID{})
		f.begin(first, second)
		total := f.awaitEnding(first, nil).Counts
		if total.Add(f.awaitEnding(second, nil).Counts); total.Created != events || total.Duplicates != total.Selected-events {
			t.Errorf("the counts add up to {%v}, want %d created and the rest duplicates", total, events)
		}
		f.requireCount(withStatus(pending), events)
	})
}

func TestReplaysToOneEndpointAtOnceMakeOnePendingDelivery(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		const events = 2 * partition.FanOutBatch
		target := f.endpoint(1)
		f.fill(events, dead, f.endpoint(0), target)
		replays := []routing.Operation{f.replayOfEvents(target), f.replayOf(withStatus(dead), target), f.replayOf(ofEndpoint(target), ids.ID{})}
		f.begin(replays...)
		var created uint64
		for _, replay := range replays {
			counts := f.awaitEnding(replay, nil).Counts
			if created += counts.Created; counts.Created+counts.Pending+counts.Duplicates != counts.Selected {
				t.Errorf("the counts do not add up: {%v}", counts)
			}
		}
		if f.requireCount(withStatus(pending), events); created != events {
			t.Errorf("%d were created, want %d", created, events)
		}
	})
}
