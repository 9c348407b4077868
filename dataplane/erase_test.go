package dataplane

import (
	"bytes"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/accept"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
)

func TestAnIdempotencyKeysTextGoesWithThePayload(t *testing.T) {
	t.Parallel()
	const key = "a customer's address"
	r := newRig(t)
	r.retain(time.Hour, 1000*time.Hour)
	stored := func() (count int) {
		for number := range partitions {
			replica := partition.Replica{Group: r.cluster.Host(0).Group(GroupOf(number))}
			must(t, replica.Read(func(store partition.Reader) error {
				return store.Scan(nil, nil, func(k, value []byte) (bool, error) {
					count += bytes.Count(k, []byte(key)) + bytes.Count(value, []byte(key))
					return true, nil
				})
			}))
		}
		return count
	}
	keyed := func(s *accept.Submission) { s.IdempotencyKey = key }
	first := r.publish("first", keyed)
	r.awaitSuccess(r.job(newReceiver(t, 200), func(job *accept.Job) { job.IdempotencyKey = key }))
	r.clock.Advance(time.Hour) // The key is free, and no sweep is due yet.
	second := r.publish("second", keyed)
	if second == first || r.event(second).IdempotencyKey != key || stored() == 0 {
		t.Fatalf("the key was not taken anew: %v", r.event(second))
	}

	r.clock.Advance(2 * time.Hour)
	eventually(t, "the key's text to go", func() bool { return stored() == 0 })
	if event := r.event(first); event.PayloadBytes == 0 {
		t.Errorf("the event's history is %v", event)
	}
}
