package pull

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch/dispatchtest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

// client makes a listener's requests for one CLI endpoint.
type client struct {
	*dispatchtest.Node
	t        *testing.T
	service  *Service
	endpoint ids.ID
	key      *routing.Key
	request  *hookwheelv1.PullRequest
}

func newClient(t *testing.T) *client {
	node := dispatchtest.Start(t, nil) // No worker may send anything.
	c := &client{Node: node, t: t, key: new(routing.Key), request: &hookwheelv1.PullRequest{Listener: "laptop"}}
	c.endpoint = node.AddEndpoint(&hookwheelv1.Endpoint{Destination: &hookwheelv1.Endpoint_Cli{Cli: new(hookwheelv1.Cli)}})
	c.service = New(Config{Host: node.Host, Table: node.Table, Builder: node.Builder, Clock: node.Clock, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	ctx, dispatching, _ := node.Lead()
	leading := c.service.Begin(ctx, node.Replica, dispatching)
	node.Answer = func(ctx context.Context, query *record.Query) ([]byte, error) {
		return leading.Answer(ctx, query.GetListen())
	}
	var running sync.WaitGroup
	running.Go(leading.Run)
	t.Cleanup(running.Wait)
	return c
}

func (c *client) publish(count, bodyBytes int) (deliveries []string) {
	for _, id := range c.Publish(c.endpoint, count, make([]byte, bodyBytes), time.Time{}) {
		deliveries = append(deliveries, ids.Delivery.Format(id))
	}
	return deliveries
}

func (c *client) pull() *hookwheelv1.PullResponse {
	c.t.Helper()
	answer, err := c.service.Pull(c.t.Context(), c.key, c.Table.Endpoint(c.endpoint), c.request)
	if err != nil {
		c.t.Fatal(err)
	}
	c.request.Cursor = answer.Cursor
	return answer
}

func offered(answer *hookwheelv1.PullResponse) (deliveries []string) {
	for _, offer := range answer.Deliveries {
		deliveries = append(deliveries, offer.Delivery)
	}
	return deliveries
}

// want pulls until it has been offered as many deliveries, which must be these, and then once more.
func (c *client) want(deliveries ...string) {
	c.t.Helper()
	var got []string
	raftlogtest.Eventually(c.t, "the offers", func() bool {
		got = append(got, offered(c.pull())...)
		return len(got) >= len(deliveries)
	})
	if got = append(got, offered(c.pull())...); !slices.Equal(got, deliveries) {
		c.t.Fatalf("offered %v, want %v", got, deliveries)
	}
}

func (c *client) report(request *hookwheelv1.ReportRequest) {
	c.t.Helper()
	request.Listener, request.Session = c.request.Listener, c.request.Session
	if _, err := c.service.Report(c.t.Context(), c.key, c.Table.Endpoint(c.endpoint), request); err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) wantReason(delivery string, want hookwheelv1.StatusReason) {
	c.t.Helper()
	id := idOf(delivery)
	if got := c.Dispatcher.WhyWaiting(c.Project, id, c.Delivery(id)); got != want {
		c.t.Fatalf("it waits for %v, want %v", got, want)
	}
}

func idOf(delivery string) ids.ID {
	id, _ := ids.Delivery.Parse(delivery)
	return id
}

func TestAnAnswerKeepsToItsLimitsAndTheNextGoesOn(t *testing.T) {
	c := newClient(t)
	small := c.publish(5, 10)
	c.request.MaxDeliveries = new(int32(2))
	first := offered(c.pull())
	if len(first) == 0 || len(first) > 2 {
		t.Fatalf("offered %d deliveries with room for 2", len(first))
	}
	c.want(small[len(first):]...)

	c.request.MaxDeliveries = nil
	large := c.publish(8, answerBytes/5)
	if first = offered(c.pull()); len(first) == 0 || len(first) > 6 {
		t.Fatalf("one answer has %d bodies of a fifth of its limit", len(first))
	}
	c.want(large[len(first):]...)
}

func TestWhyADeliveryWaitsFollowsItsListener(t *testing.T) {
	c := newClient(t)
	delivery := c.publish(1, 10)[0]
	c.wantReason(delivery, hookwheelv1.StatusReason_STATUS_REASON_NO_LISTENER)
	c.want(delivery)
	c.wantReason(delivery, hookwheelv1.StatusReason_STATUS_REASON_QUEUED)
	c.report(&hookwheelv1.ReportRequest{Received: []string{delivery}})
	c.wantReason(delivery, hookwheelv1.StatusReason_STATUS_REASON_HANDED_OVER)
	c.report(&hookwheelv1.ReportRequest{Disconnect: true})
	c.wantReason(delivery, hookwheelv1.StatusReason_STATUS_REASON_NO_LISTENER)
}

func TestAPausedEndpointOffersNothingUntilItIsResumed(t *testing.T) {
	c := newClient(t)
	c.want()
	c.Edit(c.endpoint, func(e *hookwheelv1.Endpoint) { e.Paused = new(true) })
	deliveries := c.publish(2, 10)
	if answer := c.pull(); !answer.Settings.GetPaused() || len(answer.Deliveries) != 0 {
		t.Fatalf("answered %v", answer)
	}
	c.Edit(c.endpoint, func(e *hookwheelv1.Endpoint) { e.Paused = nil })
	c.want(deliveries...)
}

func TestAListenerHearsOfWhatUsersDoToItsDeliveries(t *testing.T) {
	c := newClient(t)
	deliveries := c.publish(2, 10)
	canceled, retried := deliveries[0], deliveries[1]
	c.want(deliveries...)
	c.report(&hookwheelv1.ReportRequest{Received: []string{canceled}, Attempts: []*hookwheelv1.AttemptReport{
		{Delivery: retried, Attempt: 1, StatusCode: http.StatusBadGateway, NextAttemptTime: timestamppb.New(c.Clock.Now().Add(time.Hour))},
	}})
	c.want()
	c.Cancel(idOf(canceled))
	c.RetryNow(idOf(retried))
	if answer := c.pull(); !slices.Equal(answer.Ended, []string{canceled}) || answer.Due[retried] != 2 || len(answer.Deliveries) != 0 {
		t.Errorf("answered %v", answer)
	}
}

func TestEveryDeliveryIsOfferedToEachSessionUntilItConfirms(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c, random := newClient(t), rand.New(rand.NewPCG(seed, 0))
			var pending, unoffered []string
			confirmedBy := map[string]string{}
			restart := func() {
				unoffered = slices.DeleteFunc(slices.Clone(pending), func(id string) bool { return confirmedBy[id] == c.request.Session })
			}
			c.request.Session = "first"
			for step := range 60 {
				switch choice := random.IntN(10); {
				case choice < 3 || len(pending) == 0:
					unoffered = c.publish(1+random.IntN(6), 10)
					pending = append(pending, unoffered...)
				case choice < 4:
					c.request.Cursor = "lost"
					restart()
				case choice < 5:
					c.request.Session = fmt.Sprint("run ", step)
					restart()
				case choice < 8:
					id := pending[random.IntN(len(pending))]
					confirmedBy[id] = c.request.Session
					c.report(&hookwheelv1.ReportRequest{Received: []string{id}})
				default:
					i := random.IntN(len(pending))
					c.report(&hookwheelv1.ReportRequest{Attempts: []*hookwheelv1.AttemptReport{{Delivery: pending[i], Attempt: 1, StatusCode: http.StatusOK}}})
					pending = slices.Delete(pending, i, i+1)
				}
				c.request.MaxDeliveries = new(int32(1 + random.IntN(8)))
				c.want(unoffered...)
				unoffered = nil
			}
		})
	}
}

func TestAReportedResultIsBoundedAndConsistent(t *testing.T) {
	created := time.Unix(1_800_000_000, 0)
	now := created.Add(time.Hour)
	for _, c := range []struct {
		reported *hookwheelv1.AttemptReport
		want     hookwheelv1.ErrorClass
	}{
		{&hookwheelv1.AttemptReport{StatusCode: 204, StartTime: timestamppb.New(now.Add(time.Hour))}, hookwheelv1.ErrorClass_ERROR_CLASS_UNSPECIFIED},
		{&hookwheelv1.AttemptReport{StartTime: timestamppb.New(created.Add(-time.Hour))}, hookwheelv1.ErrorClass_ERROR_CLASS_CONNECTION},
		{&hookwheelv1.AttemptReport{StatusCode: 500, ResponseBody: make([]byte, 100)}, hookwheelv1.ErrorClass_ERROR_CLASS_STATUS},
		{&hookwheelv1.AttemptReport{StatusCode: 200, Error: strings.Repeat("é", maxErrorBytes)}, hookwheelv1.ErrorClass_ERROR_CLASS_RESPONSE},
	} {
		got := resultOf(c.reported, 10, created, now)
		if got.Class != c.want || got.Start.Before(created) || got.End().After(now) || len(got.Message) > maxErrorBytes ||
			len(got.ResponseBody) > 10 || got.Truncated != (len(c.reported.ResponseBody) > 10) {
			t.Errorf("%v became %+v", c.reported, got)
		}
	}
}
