package dataplane

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func compressibleBody(number int) string {
	return strings.Repeat(fmt.Sprint("body ", number, ","), 1000)
}

func TestEveryReaderGetsACompressedBodyAsItCame(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, http.StatusInternalServerError)
	endpoint := r.endpoint(to, &hookwheelv1.Endpoint{Retry: schedule(time.Minute)})
	listener := r.cliEndpoint(true, new(hookwheelv1.Endpoint))
	bodies := []string{compressibleBody(0), compressibleBody(1), compressibleBody(2)}
	var offered []ids.ID
	for _, body := range bodies {
		event := r.publish(body)
		if stored := r.event(event); int(stored.PayloadBytes) > len(body)/2 || int(stored.BodyBytes) != len(body) {
			t.Errorf("a body of %d bytes is stored in %d, and counted as %d", len(body), stored.PayloadBytes, stored.BodyBytes)
		}
		r.exhaust(r.deliveryTo(event, endpoint))
		offered = append(offered, r.deliveryTo(event, listener.id))

		_, payload, err := r.plane.History.Stored(t.Context(), query.Scope{Project: r.project.ID}, event)
		if must(t, err); string(payload.Body) != body {
			t.Errorf("the history has a body of %d bytes", len(payload.Body))
		}
	}
	if got := to.bodies(); len(got) != 2*len(bodies) || !slices.Equal(slices.Compact(got), bodies) {
		t.Errorf("the %d attempts had other bodies", len(got))
	}
	for i, offer := range listener.want(offered...) {
		if string(offer.Body) != bodies[i] {
			t.Errorf("offer %d has another body", i)
		}
	}
}

func TestNoBodyIsCompressedWhileOldNodesMayReadIt(t *testing.T) {
	t.Parallel()
	r, body := newRig(t), compressibleBody(0)
	r.table.SetClusterVersion(routing.FirstVersion)
	if stored := r.event(r.publish(body)); int(stored.PayloadBytes) < len(body) {
		t.Errorf("a body of %d bytes is stored in %d", len(body), stored.PayloadBytes)
	}
}
