package dataplane

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestOnlyTheDeliveriesThatAnAnswerListsFail(t *testing.T) {
	t.Parallel()
	for _, settings := range []*hookwheelv1.Endpoint{{StoreResponse: new(false)}, {ResponseLimitBytes: new(int32(16))}} {
		r, to := newRig(t), newReceiver(t, 200)
		settings.Retry = schedule(time.Minute, time.Minute)
		endpoint := r.batchEndpoint(to, settings)
		to.handle(func(w http.ResponseWriter, c call) {
			failed := slices.Repeat([]string{"unknown", ids.Delivery.Format(ids.ID{1})}, 2000)
			for _, i := range itemsOf(t, c) {
				if i.body() == "3" && i.Attempt == 1 {
					failed = append(failed, i.DeliveryID)
				}
			}
			listFailed(w, failed)
		})
		deliveries := r.publishTogether(endpoint, r.numbered(6)...)
		r.awaitAll(slices.Delete(slices.Clone(deliveries), 3, 4), 1)
		listed := r.awaitAttempts(deliveries[3], 1).Attempts[0]
		if listed.ErrorClass != hookwheelv1.ErrorClass_ERROR_CLASS_LISTED_AS_FAILED || listed.StatusCode != http.StatusOK || r.queue(endpoint).Streak != nil {
			t.Errorf("got %v, and the streak %v", listed, r.queue(endpoint).Streak)
		}
		shown, err := r.plane.History.Attempt(t.Context(), r.scope(), deliveries[4], 1)
		must(t, err)
		if len(shown.Details.ResponseBody) != int(settings.GetResponseLimitBytes()) || shown.Attempt.Error != "" {
			t.Errorf("a sibling shows %v", shown)
		}
		r.retryNow(deliveries[3])
		r.awaitAll(deliveries[3:4], 2)
	}
}

func TestAListThatCannotBeReadFailsTheWholeBatch(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	to.handle(func(w http.ResponseWriter, _ call) { fmt.Fprint(w, `{"failed": ["dlv_`) })
	for _, id := range r.publishTogether(r.batchEndpoint(to, &hookwheelv1.Endpoint{}), r.numbered(3)...) {
		if d := r.awaitAttempts(id, 1); !d.IsPending() || d.Attempts[0].ErrorClass != hookwheelv1.ErrorClass_ERROR_CLASS_RESPONSE {
			t.Errorf("got %v", d)
		}
	}
}

func TestOneBadEventKillsNoOther(t *testing.T) {
	t.Parallel()
	const (
		exhausted = hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED
		stopped   = hookwheelv1.StatusReason_STATUS_REASON_STOP_STATUS
	)
	for name, test := range map[string]struct {
		retry     *hookwheelv1.RetryPolicy
		retention time.Duration
		ordering  hookwheelv1.Ordering
		status    int
		reason    hookwheelv1.StatusReason
	}{
		"the default policy": {status: 500, reason: exhausted},
		"in order":           {status: 500, reason: exhausted, ordering: hookwheelv1.Ordering_ORDERING_FIFO, retry: schedule(time.Second, time.Second)},
		"two attempts":       {status: 500, reason: exhausted, retry: schedule(time.Second)},
		"one attempt":        {status: 500, reason: exhausted, retry: &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(1))}},
		"gone":               {status: 410, reason: hookwheelv1.StatusReason_STATUS_REASON_GONE},
		"a stop status":      {status: 422, reason: stopped, retry: &hookwheelv1.RetryPolicy{StopStatuses: []int32{422}}},
		"too large":          {status: 413, reason: exhausted, retry: schedule(time.Second)},
		"expiry": {
			status: 500, reason: hookwheelv1.StatusReason_STATUS_REASON_PAYLOAD_EXPIRED,
			retry: schedule(slices.Repeat([]time.Duration{40 * time.Minute}, 9)...), retention: time.Hour,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, to, spare := newRig(t), newReceiver(t, 200), newReceiver(t, 200)
			if test.retention != 0 {
				r.editProject(func(p *hookwheelv1.Project) { p.PayloadRetention = durationpb.New(test.retention) })
			}
			to.refuse("5", test.status)
			endpoint := r.batchEndpoint(to, &hookwheelv1.Endpoint{Retry: test.retry, Ordering: &test.ordering, Failover: r.spareEndpoint(spare, nil)})
			for n, d := range r.settle(r.publishTogether(endpoint, r.numbered(16)...)) {
				if bad := n == 5; bad && (d.Status != dead || d.Reason != test.reason || d.Attempts[len(d.Attempts)-1].BatchSize != 1) || !bad && d.Status != succeeded {
					t.Errorf("event %d: %v", n, d)
				}
				for i := 1; i < len(d.Attempts); i++ {
					if d.Attempts[i].BatchSize > max(d.Attempts[i-1].BatchSize/2, 1) {
						t.Errorf("a retry of event %d is not in a smaller batch: %v", n, d)
					}
				}
			}
			if test.retention == 0 && spare.await(1)[0].body != "5" {
				t.Errorf("the failover got %v", spare.bodies())
			}
		})
	}
}

func TestA413ShrinksBatchesForAWhileAndCostsNoAttempt(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	to.handle(func(w http.ResponseWriter, c call) {
		if len(itemsOf(t, c)) > 10 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	endpoint := r.batchEndpoint(to, &hookwheelv1.Endpoint{Batch: batchesOf(50), MaxConcurrency: new(int32(1))})
	r.awaitAll(r.publishTogether(endpoint, r.numbered(200)...), 1)
	if refused := slices.IndexFunc(to.sizes(), func(size int) bool { return size <= 10 }); refused > 6 || r.queue(endpoint).Streak != nil {
		t.Errorf("got batches of %v, and the streak %v", to.sizes(), r.queue(endpoint).Streak)
	}

	to.answerWith(200)
	eventually(t, "the size to recover", func() bool {
		deliveries := r.publishTogether(endpoint, r.numbered(50)...)
		r.awaitAll(deliveries, 1)
		return r.delivery(deliveries[0]).Attempts[0].BatchSize == 50
	})
}

func TestADeliveryThatIsCanceledInABatchIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for _, ordering := range []hookwheelv1.Ordering{hookwheelv1.Ordering_ORDERING_NONE, hookwheelv1.Ordering_ORDERING_FIFO} {
		r, to, release := newRig(t), newReceiver(t, 200), make(chan struct{})
		to.handle(func(w http.ResponseWriter, _ call) {
			<-release
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		})
		deliveries := r.publishTogether(r.batchEndpoint(to, &hookwheelv1.Endpoint{Ordering: &ordering}), r.numbered(4)...)
		to.await(1)
		r.cancel(deliveries[0])
		r.cancel(deliveries[2])
		to.answerWith(200)
		close(release)
		r.awaitAll([]ids.ID{deliveries[1], deliveries[3]}, 1)
		for _, c := range to.got()[1:] {
			if slices.ContainsFunc(itemsOf(t, c), func(i item) bool { return i.body() == "0" || i.body() == "2" }) {
				t.Errorf("got %s", c.body)
			}
		}
	}
}

// The recipient stops at a failure, and lists the rest of that key's events. It must then see each key's events in order, each once.
func TestOrderHoldsWithinAndAcrossBatchesWhateverFails(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		const events = 240
		keys := []int{1, 3, 7, 40}[seed]
		r, to := newRig(t), newReceiver(t, 200)
		var mu sync.Mutex
		random, handled := rand.New(rand.NewPCG(seed, 0)), make([]int, keys)
		to.handle(func(w http.ResponseWriter, c call) {
			mu.Lock()
			defer mu.Unlock()
			items := itemsOf(t, c)
			if status := []int{500, 413}[random.IntN(2)]; random.IntN(8) == 0 {
				w.WriteHeader(status)
				return
			}
			var failed []string
			stopped := map[int]bool{}
			for _, i := range items {
				n, _ := strconv.Atoi(i.body())
				if key := n % keys; stopped[key] || random.IntN(40) == 0 {
					stopped[key], failed = true, append(failed, i.DeliveryID)
				} else if handled[key]++; n/keys != handled[key]-1 {
					t.Errorf("seed %d: event %d came as number %d of its key", seed, n, handled[key])
				}
			}
			listFailed(w, failed)
		})
		endpoint := r.batchEndpoint(to, &hookwheelv1.Endpoint{
			Batch: batchesOf(20), Ordering: hookwheelv1.Ordering_ORDERING_FIFO_PER_KEY.Enum(), Retry: schedule(make([]time.Duration, 50)...),
		})
		submissions := r.numbered(events)
		for n, submission := range submissions {
			submission.OrderingKey = fmt.Sprint(n % keys)
		}
		var deliveries []ids.ID
		for part := range slices.Chunk(submissions, 30) {
			deliveries = append(deliveries, r.publishTogether(endpoint, part...)...)
		}
		for _, id := range deliveries {
			r.awaitSuccess(id)
		}
		if largest := to.sizes()[0]; largest != 20 {
			t.Errorf("seed %d: the largest batch had %d events", seed, largest)
		}
	}
}

func TestAReplayOfDeadLettersGoesInBatches(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 500)
	endpoint := r.batchEndpoint(to, &hookwheelv1.Endpoint{Retry: schedule(time.Second)})
	r.settle(r.publishTogether(endpoint, r.numbered(8)...))
	to.answerWith(200)
	r.edit(endpoint, func(e *hookwheelv1.Endpoint) {
		e.Batch.MaxEvents, e.Batch.MaxWait = new(int32(8)), durationpb.New(time.Hour)
	})
	r.replay(replayOf(deadLetters()))
	r.awaitCount(&deliveryFilter{Statuses: []hookwheelv1.DeliveryStatus{succeeded}}, 8)
	to.requireSizes(8, 8, 1, 1, 1, 1, 1, 1, 1, 1)
}

func TestABatchsDetailsAreStoredOnceAndExpireWithThePayloads(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	r.retain(time.Hour, 2*time.Hour)
	endpoint := r.batchEndpoint(to, &hookwheelv1.Endpoint{Paused: new(true)})
	old := r.publishTogether(endpoint, r.numbered(10)...)
	r.clock.Advance(10 * time.Minute)
	young := r.publishTogether(endpoint, r.numbered(10)...)
	r.edit(endpoint, func(e *hookwheelv1.Endpoint) { e.Paused = new(false) })
	r.awaitAll(slices.Concat(old, young), 1)
	to.requireSizes(20)
	if got := r.countKeys(0, "a"); got != 2 {
		t.Errorf("the details are stored %d times for two deadlines", got)
	}

	r.clock.Advance(52 * time.Minute)
	eventually(t, "the older copy to go", func() bool { return r.countKeys(0, "a") == 1 })
	for id, expired := range map[ids.ID]bool{old[9]: true, young[9]: false} {
		if shown, err := r.plane.History.Attempt(t.Context(), r.scope(), id, 1); err != nil || shown.DetailsExpired != expired {
			t.Errorf("got %v, %v", shown, err)
		}
	}
	r.clock.Advance(10 * time.Minute)
	eventually(t, "the other copy to go", func() bool { return r.countKeys(0, "a") == 0 })
}

func TestAnItemsCredentialIsMaskedInTheStoredAnswer(t *testing.T) {
	t.Parallel()
	const credential = "hush-hush-hush-hush"
	r, to := newRig(t), newReceiver(t, 200)
	to.handle(func(w http.ResponseWriter, c call) { fmt.Fprint(w, c.body) })
	submissions := r.numbered(2)
	submissions[1].Request.Headers = []byte("X-Api-Key: " + credential + "\r\n")
	deliveries := r.publishTogether(r.batchEndpoint(to, &hookwheelv1.Endpoint{}), submissions...)
	r.awaitAll(deliveries, 1)
	shown, err := r.plane.History.Attempt(t.Context(), r.scope(), deliveries[0], 1)
	must(t, err)
	if body := string(shown.Details.ResponseBody); !strings.Contains(body, `"x-api-key":"***"`) || !strings.Contains(to.got()[0].body, credential) {
		t.Errorf("the stored answer is %s", body)
	}
}

// answerTo returns what is stored of the answer to a delivery's first attempt.
func (r *rig) answerTo(delivery ids.ID) *hookwheelv1.AttemptDetails {
	r.t.Helper()
	r.awaitAttempts(delivery, 1)
	shown, err := r.plane.History.Attempt(r.t.Context(), r.scope(), delivery, 1)
	must(r.t, err)
	return shown.Details
}

func TestViewersReadTheAnswerToABatchOfOneOnlyIfItsItemWasSearchedFor(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	to.handle(func(w http.ResponseWriter, c call) { fmt.Fprint(w, c.body) })
	endpoint := r.batchEndpoint(to, &hookwheelv1.Endpoint{Transform: new(`function transform(e) { return e.rawBody == "[]" ? {...e, path: "/a" + "/path"} : e }`)})
	for body, hidden := range map[string]bool{`{"a":1}`: false, "token=hush-hush-hush": true, "[]": true} {
		if got := r.answerTo(r.publishTogether(endpoint, r.submission(body))[0]); got.ResponseUnchecked != hidden {
			t.Errorf("the echo of %s is hidden from viewers: %v", body, got.ResponseUnchecked)
		}
	}
}

func TestABatchsManyCredentialsLeaveNoneInTheStoredAnswer(t *testing.T) {
	t.Parallel()
	const events, token = 300, "aB3dE5gH7jK9mN1pQ3sT5vW7"
	for distinct, want := range map[int]string{1: "/*** ***", events: "***"} {
		r, to := newRig(t), newReceiver(t, 200)
		to.url += "/" + token
		to.handle(func(w http.ResponseWriter, c call) {
			fmt.Fprint(w, c.target, " ", itemsOf(t, c)[events-1].Headers["authorization"])
		})
		submissions := r.numbered(events)
		for n, submission := range submissions {
			submission.Request.Headers = fmt.Appendf(nil, "Authorization: Bearer hush-hush-%d\r\n", n%distinct)
		}
		endpoint := r.batchEndpoint(to, &hookwheelv1.Endpoint{Batch: &hookwheelv1.Batch{MaxEvents: new(int32(events)), MaxWait: durationpb.New(time.Hour)}})
		if got := r.answerTo(r.publishTogether(endpoint, submissions...)[0]).ResponseBody; string(got) != want {
			t.Errorf("with %d credentials the stored answer is %q, want %q", distinct, got, want)
		}
	}
}

func TestABatchFollowsARedirectOnlyWithinItsOrigin(t *testing.T) {
	t.Parallel()
	r, to, away := newRig(t), newReceiver(t, 200), newReceiver(t, 200)
	to.handle(func(w http.ResponseWriter, c call) {
		w.Header().Set("Location", map[string]string{"/": "/moved", "/moved": away.url}[c.target])
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
	for _, id := range r.publishTogether(r.batchEndpoint(to, &hookwheelv1.Endpoint{FollowRedirects: new(true)}), r.numbered(2)...) {
		if got := r.awaitAttempts(id, 1).Attempts[0]; got.ErrorClass != hookwheelv1.ErrorClass_ERROR_CLASS_REDIRECT || !strings.Contains(got.Error, "another origin") {
			t.Errorf("got %v", got)
		}
	}
	to.requireSizes(2, 2)
	away.requireCalls(0)
}
