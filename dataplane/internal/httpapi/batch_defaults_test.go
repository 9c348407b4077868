package httpapi

import (
	"testing"
	"time"
)

func TestABatchsHeadersApplyToItemsThatSetNone(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	const bare = `{"channel":"plain","body":"x"}`
	const own = `{"channel":"plain","body":"x","type":"own","ordering_key":"own","idempotency_key":"own","deliver_at":"2000-01-01T00:00:00Z"}`
	send := func(items, key string) []result {
		return f.do(post("/v1/events", `{"events":[`+items+`]}`, bearer("publisher"),
			"Event-Type: shared", "Ordering-Key: shared", "Deliver-At: 2030-01-01T01:00:00Z", "Idempotency-Key: "+key)).results()
	}
	first := send(bare+","+bare+","+own, "a")
	stored := f.store.take()
	if got := stored[0]; got.Type != "shared" || got.OrderingKey != "shared" || !got.DeliverAt.Equal(testTime().Add(time.Hour)) {
		t.Errorf("a bare item became %+v", got)
	}
	if got := stored[2]; got.Type != "own" || got.OrderingKey != "own" || got.IdempotencyKey != "own" || !got.DeliverAt.IsZero() {
		t.Errorf("an item with its own settings became %+v", got)
	}
	for i, again := range send(bare+","+bare+","+own, "a") {
		if first[i].DuplicateOf != "" || again.DuplicateOf != first[i].ID {
			t.Errorf("item %d got %+v, then %+v", i, first[i], again)
		}
	}
	for _, other := range []result{send(bare, "a")[0], send(bare+","+bare+","+own, "b")[0]} {
		if other.ID == "" || other.DuplicateOf != "" {
			t.Errorf("an item of another batch got %+v", other)
		}
	}
	f.do(post("/v1/events", `{"events":[`+bare+`]}`, bearer("publisher"), "Deliver-At: soon")).refused(400, "Deliver-At")
}

func TestAJobTakesDeliverAtFromTheHeader(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	f.do(post("/v1/jobs", `{"url":"https://api.example/"}`, bearer("publisher"), "Deliver-At: 2030-01-01T01:00:00Z")).accepted(202)
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	for _, job := range f.store.jobs {
		if !job.DeliverAt.Equal(testTime().Add(time.Hour)) {
			t.Errorf("the job is due at %v", job.DeliverAt)
		}
	}
}
