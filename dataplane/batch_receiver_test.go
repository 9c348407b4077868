package dataplane

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// item is one event of a batch, as a recipient reads it.
type item struct {
	ID          string            `json:"id"`
	DeliveryID  string            `json:"delivery_id"`
	Attempt     int               `json:"attempt"`
	Type        string            `json:"type"`
	CreateTime  time.Time         `json:"create_time"`
	ContentType string            `json:"content_type"`
	Method      string            `json:"method"`
	Path        string            `json:"path"`
	Query       string            `json:"query"`
	Headers     map[string]string `json:"headers"`
	JSON        json.RawMessage   `json:"json"`
	Base64      []byte            `json:"body_base64"`
}

func (i item) body() string { return string(i.JSON) + string(i.Base64) }

func itemsOf(t *testing.T, c call) []item {
	var batch struct{ Events []item }
	if err := json.Unmarshal([]byte(c.body), &batch); err != nil || c.header.Get("Retryx-Batch-Size") != strconv.Itoa(len(batch.Events)) {
		t.Errorf("not a batch of %q: %.200s: %v", c.header.Get("Retryx-Batch-Size"), c.body, err)
	}
	return batch.Events
}

// sizes returns how many items each call has had, largest first.
func (r *receiver) sizes() (sizes []int) {
	for _, c := range r.got() {
		sizes = append(sizes, len(itemsOf(r.t, c)))
	}
	slices.SortFunc(sizes, func(a, b int) int { return b - a })
	return sizes
}

func (r *receiver) requireSizes(want ...int) {
	r.t.Helper()
	if got := r.sizes(); !slices.Equal(got, want) {
		r.t.Fatalf("got batches of %v, want %v", got, want)
	}
}

// refuse answers with a status to each batch that has an event with this body.
func (r *receiver) refuse(body string, status int) {
	r.handle(func(w http.ResponseWriter, c call) {
		if slices.ContainsFunc(itemsOf(r.t, c), func(i item) bool { return i.body() == body }) {
			w.WriteHeader(status)
		}
	})
}

func listFailed(w http.ResponseWriter, deliveries []string) {
	_ = json.NewEncoder(w).Encode(map[string][]string{"failed": deliveries}) // A failure shows in the attempt.
}

func batchesOf(events int32) *hookwheelv1.Batch { return &hookwheelv1.Batch{MaxEvents: &events} }

// batchEndpoint adds an endpoint in the channel's partition, so that events which are published together are due together.
func (r *rig) batchEndpoint(to *receiver, settings *hookwheelv1.Endpoint) ids.ID {
	settings.Batch, settings.Partition = cmp.Or(settings.Batch, &hookwheelv1.Batch{}), new(uint32(0))
	return r.endpoint(to, settings)
}

// publishTogether commits events at once, and returns their deliveries to an endpoint.
func (r *rig) publishTogether(endpoint ids.ID, submissions ...*accept.Submission) (deliveries []ids.ID) {
	r.t.Helper()
	for _, outcome := range r.plane.intake.AcceptBatch(submissions) {
		must(r.t, outcome.Err)
		deliveries = append(deliveries, r.deliveryTo(outcome.ID, endpoint))
	}
	return deliveries
}

// numbered makes events whose bodies count from 0.
func (r *rig) numbered(count int, options ...func(*accept.Submission)) (submissions []*accept.Submission) {
	for n := range count {
		submissions = append(submissions, r.submission(fmt.Sprint(n), options...))
	}
	return submissions
}

// settle moves the clock from retry to retry until all of the deliveries have ended.
func (r *rig) settle(deliveries []ids.ID) (ended []*record.Delivery) {
	r.t.Helper()
	eventually(r.t, "the deliveries to end", func() bool {
		var next int64
		ended = ended[:0]
		for _, id := range deliveries {
			switch d := r.delivery(id); {
			case d.EndMs != 0:
				ended = append(ended, d)
			case !d.IsQueued():
			case d.DueMs <= r.clock.Now().UnixMilli():
				return false
			case next == 0 || d.DueMs < next:
				next = d.DueMs
			}
		}
		if next != 0 {
			r.advanceTo(time.UnixMilli(next))
		}
		return len(ended) == len(deliveries)
	})
	return ended
}

func (r *rig) awaitAll(deliveries []ids.ID, attempts int) {
	r.t.Helper()
	for _, id := range deliveries {
		if d := r.awaitSuccess(id); len(d.Attempts) != attempts {
			r.t.Fatalf("got %v, want %d attempts", d, attempts)
		}
	}
}

func (r *rig) retryNow(id ids.ID) {
	r.t.Helper()
	_, err := r.plane.Operations.Retry(r.t.Context(), r.scope(), id, func() error { return nil })
	must(r.t, err)
}

func (r *rig) cancel(id ids.ID) {
	r.t.Helper()
	replica := partition.Replica{Group: r.cluster.Host(r.leader(id.Partition())).Group(partition.GroupOf(id.Partition()))}
	end := &record.End{Project: r.project.ID[:], Deliveries: [][]byte{id[:]}, Status: canceled, TimeMs: r.clock.Now().UnixMilli()}
	must(r.t, replica.Commit(r.t.Context(), &record.Command{Kind: &record.Command_End{End: end}}))
}
