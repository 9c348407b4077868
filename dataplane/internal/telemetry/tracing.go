package telemetry

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

const statusCode = attribute.Key("http.response.status_code")

// Tracer makes an event's spans: its acceptance, its commit and each attempt. The
// acceptance's context is stored with the event's deliveries, which joins attempts
// to it on any node and after any wait. A nil Tracer makes none, and costs nothing.
//
// Spans hold ids and statuses, and never a URL, header, body or error text:
// any of those can hold a secret.
type Tracer struct{ spans trace.Tracer }

// NewTracer returns nil if provider is nil.
func NewTracer(provider trace.TracerProvider) *Tracer {
	if provider == nil {
		return nil
	}
	return &Tracer{provider.Tracer("github.com/hookwheel/hookwheel")}
}

// Span is a step under way. The zero value is one that is not traced.
type Span struct {
	span trace.Span
	// Stored is what to store with the events of an acceptance, or nil.
	Stored []byte
}

// Headers gives a request's headers, as fasthttp does.
type Headers interface{ Peek(name string) []byte }

// Accept begins the span of a request that submits events or a job. Its route
// is the pattern, since the path may hold a token.
func (t *Tracer) Accept(route string, headers Headers, began time.Time) Span {
	if t == nil {
		return Span{}
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": string(headers.Peek("traceparent"))})
	_, span := t.spans.Start(parent, "accept", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(began),
		trace.WithAttributes(attribute.String("http.route", route)))
	own := span.SpanContext()
	if !own.IsSampled() {
		return Span{}
	}
	traceID, spanID := own.TraceID(), own.SpanID()
	return Span{span, append(traceID[:], spanID[:]...)}
}

// Answer ends the span of a request.
func (s Span) Answer(status int) {
	if s.span == nil {
		return
	}
	s.span.SetAttributes(statusCode.Int(status))
	if status >= http.StatusInternalServerError {
		s.span.SetStatus(codes.Error, "")
	}
	s.span.End()
}

// Commit begins the span of a command that accepts an event, a job or part of a batch.
func (t *Tracer) Commit(first *record.Accept, count int) Span {
	if t == nil {
		return Span{}
	}
	parent, traced := resume(first.GetTrace())
	if !traced {
		return Span{}
	}
	id := ids.FromBytes(first.Id)
	_, span := t.spans.Start(parent, "commit", trace.WithAttributes(
		subject(id, first.Event.IsJob()), attribute.Int("hookwheel.partition", int(id.Partition())), attribute.Int("hookwheel.commit.count", count)))
	return Span{span: span}
}

// End ends the span of a commit.
func (s Span) End(err error) {
	if s.span == nil {
		return
	}
	if err != nil {
		s.span.SetStatus(codes.Error, "the commit was not confirmed")
	}
	s.span.End()
}

// Attempts makes the spans of recorded attempts, after the fact. The sending
// thus knows nothing of traces, and no header can change.
func (t *Tracer) Attempts(attempts []partition.RecordedAttempt) {
	if t == nil {
		return
	}
	for _, attempt := range attempts {
		if parent, traced := resume(attempt.Delivery.Trace); traced {
			t.attempt(parent, attempt)
		}
	}
}

func (t *Tracer) attempt(parent context.Context, a partition.RecordedAttempt) {
	attributes := []attribute.KeyValue{
		subject(ids.FromBytes(a.Delivery.Event), a.Delivery.IsJob()),
		attribute.String("hookwheel.delivery.id", ids.Delivery.Format(a.ID)),
		attribute.Int("hookwheel.attempt.number", a.Number),
	}
	if !a.Delivery.IsJob() {
		attributes = append(attributes, attribute.String("hookwheel.endpoint.id", ids.Endpoint.Format(ids.FromBytes(a.Delivery.Queue))))
	}
	if a.StatusCode != 0 {
		attributes = append(attributes, statusCode.Int(int(a.StatusCode)))
	}
	_, span := t.spans.Start(parent, "attempt", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(time.UnixMicro(a.StartUs)), trace.WithAttributes(attributes...))
	if !a.Succeeded() {
		span.SetAttributes(attribute.String("error.type", attemptResult(a.ErrorClass)))
		span.SetStatus(codes.Error, "")
	}
	span.End(trace.WithTimestamp(a.End()))
}

func subject(id ids.ID, isJob bool) attribute.KeyValue {
	if isJob {
		return attribute.String("hookwheel.job.id", ids.Job.Format(id))
	}
	return attribute.String("hookwheel.event.id", ids.Event.Format(id))
}

// resume returns the context that a Span's Stored stands for.
func resume(stored []byte) (_ context.Context, traced bool) {
	parent := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	if len(stored) != len(parent.TraceID)+len(parent.SpanID) {
		return nil, false
	}
	parent.TraceID, parent.SpanID = trace.TraceID(stored), trace.SpanID(stored[len(parent.TraceID):])
	return trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(parent)), true
}
