package dataplane

import (
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/telemetry"
)

func TestObservingAnEventAllocatesNothingWithTracesOff(t *testing.T) {
	meter, tracer := telemetry.NewMeter(nil), telemetry.NewTracer(nil)
	headers, accept, began := new(fasthttp.RequestHeader), new(record.Accept), time.Now()
	work := &partition.Work{Events: 1, Attempts: []partition.RecordedAttempt{{Attempt: new(record.Attempt), Delivery: new(record.Delivery), Number: 1}}}
	work.Ended[succeeded] = 1
	allocations := testing.AllocsPerRun(1000, func() {
		span := tracer.Accept("/in/{token}", headers, began)
		tracer.Commit(accept, 1).End(nil)
		span.Answer(200)
		meter.Answered(telemetry.Inbound, 200, began)
		meter.Committed(work)
		tracer.Attempts(work.Attempts)
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each event", allocations)
	}
}
