package traffic

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// item is one event of a request.
type item struct {
	EventID    string          `json:"id"`
	DeliveryID string          `json:"delivery_id"`
	Attempt    int             `json:"attempt"`
	Body       json.RawMessage `json:"json"`
}

func (t *Traffic) receive(number int, ctx *fasthttp.RequestCtx) {
	headers := &ctx.Request.Header
	if headers.Peek(trial.BatchSizeHeader) != nil {
		t.receiveBatch(number, ctx)
		return
	}
	attempt, _ := strconv.Atoi(string(headers.Peek("Retryx-Attempt"))) // At 0 the attempt is taken.
	arrival := t.examine(number, t.Recorder.Now(), item{
		EventID: string(headers.Peek("Retryx-Event-Id")), DeliveryID: string(headers.Peek("Retryx-Delivery-Id")), Attempt: attempt, Body: ctx.PostBody(),
	})
	switch {
	case arrival.Endpoint.Narrow():
		time.Sleep(narrowDelay)
	case arrival.Endpoint == history.BulkFar && t.swallows(arrival.Event):
		return
	}
	if !arrival.Taken {
		ctx.SetStatusCode(http.StatusInternalServerError)
	}
	arrival.End = t.Recorder.Now()
	t.Recorder.Arrived(arrival)
}

// examine recognises an event, and decides whether to take it.
func (t *Traffic) examine(number int, now time.Duration, i item) history.Arrival {
	arrival := history.Arrival{
		Span: history.Span{Start: now, End: now}, Event: -1, Taken: true, EventID: history.NewID(i.EventID), DeliveryID: history.NewID(i.DeliveryID),
	}
	if event, found := t.Bodies.Number(i.Body); found && number >= 0 && number < int(history.Endpoints) {
		arrival.Event, arrival.Endpoint, arrival.Intact = event, history.Endpoint(number), t.Bodies.Intact(i.Body, event)
	}
	switch endpoint := arrival.Endpoint; {
	case endpoint == history.Primary:
		arrival.Taken = false
	case endpoint.Stream().InOrder() || endpoint.Batches():
		// Some first attempts fail, so that later events have something to overtake, and batches fail in part.
		arrival.Taken = arrival.Event%5 != 0 || i.Attempt != 1
	}
	return arrival
}

// receiveBatch refuses a few batches whole, and fails some deliveries of the others. For a FIFO endpoint it
// stops at the first failure and fails the rest unseen, as a recipient that cares about order does.
func (t *Traffic) receiveBatch(number int, ctx *fasthttp.RequestCtx) {
	const oneRefusalIn = 20
	var batch struct {
		Events []item `json:"events"`
	}
	now, err := t.Recorder.Now(), json.Unmarshal(ctx.PostBody(), &batch)
	size := len(batch.Events)
	if err != nil || trial.VerifySignature(ctx) != nil || size == 0 || size > maxBatchEvents ||
		string(ctx.Request.Header.Peek(trial.BatchSizeHeader)) != strconv.Itoa(size) {
		t.Recorder.Arrived(history.Arrival{Span: history.Span{Start: now, End: now}, Event: -1, Endpoint: history.Endpoint(number) % history.Endpoints})
		return
	}
	if size > 1 {
		switch t.batches.Add(1) % (2 * oneRefusalIn) {
		case 0:
			ctx.SetStatusCode(http.StatusRequestEntityTooLarge)
			return
		case oneRefusalIn:
			ctx.SetStatusCode(http.StatusInternalServerError)
			return
		}
	}
	var failed trial.Failed
	for _, i := range batch.Events {
		arrival := t.examine(number, now, i)
		unseen := arrival.Endpoint.Stream().InOrder() && failed.Deliveries != nil
		if unseen || !arrival.Taken {
			failed.Deliveries = append(failed.Deliveries, i.DeliveryID)
		}
		if arrival.BatchSize = uint16(size); !unseen {
			t.Recorder.Arrived(arrival)
		}
	}
	if failed.Deliveries != nil {
		ctx.SetContentType("application/json")
		_ = json.NewEncoder(ctx).Encode(failed) // Strings always encode, and this writes to memory.
	}
}

// swallows plants a loss, if asked to: the first event to come by is answered
// but never recorded, just as if Hookwheel had marked it done without sending it.
func (t *Traffic) swallows(event int) bool {
	if !t.PlantLoss {
		return false
	}
	t.planted.CompareAndSwap(nil, &event)
	return *t.planted.Load() == event
}
