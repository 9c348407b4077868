package listener

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

// Attempt is one call to the local app. Its texts come from events, and may hold anything.
type Attempt struct {
	Start                    time.Time
	Duration                 time.Duration
	Delivery, Event          string
	Number                   int
	Type, Method, URL, Error string
	// Status is 0 if no answer came.
	Status int
	// Next is when it is tried again; zero after a success or the last attempt.
	Next time.Time
}

// setup is the endpoint's settings, compiled for the local URL.
type setup struct {
	target  *target.Target
	limits  sched.Limits
	retry   *sched.RetryPolicy // Nil if each offer's applies.
	timeout time.Duration      // Zero if it is the policy's.
	paused  bool
}

// anywhere allows the local URL whatever its address, since the user chose it.
func anywhere() (*egress.Policy, error) {
	return egress.NewPolicy(true, []string{"0.0.0.0/0", "::/0"}, nil, "")
}

// CheckForward returns why a URL cannot be forwarded to, or nil.
func CheckForward(url string) error {
	_, err := target.ParseURL(url)
	return err
}

// compile takes nothing from the server that could lead a request elsewhere:
// no URL, redirects, proxy or token server.
func compile(settings *hookwheelv1.ListenerSettings, forward string) (*setup, error) {
	config := target.Config{
		URL:                    forward,
		Headers:                header.FromFields(settings.GetHeaders()),
		HeaderPrefix:           settings.GetHeaderPrefix(),
		IdempotencyKey:         settings.GetIdempotencyKeyMode(),
		SignatureHeader:        settings.GetSignatureHeader(),
		StandardWebhooksPrefix: settings.GetStandardWebhooksPrefix(),
		ResponseLimit:          int(settings.GetResponseLimitBytes()),
	}
	for _, given := range settings.GetSecrets() {
		secret := target.Secret{Text: given.Secret}
		if given.ExpireTime != nil {
			secret.Expires = given.ExpireTime.AsTime()
		}
		config.Secrets = append(config.Secrets, secret)
	}
	breaker := settings.GetCircuitBreaker()
	s := &setup{paused: settings.GetPaused(), timeout: settings.GetTimeout().AsDuration(), limits: sched.Limits{
		MaxConcurrency:  int(settings.GetMaxConcurrency()),
		RatePerSecond:   settings.GetRateLimitPerSecond(),
		Interval:        time.Duration(settings.GetDeliveryIntervalMs()) * time.Millisecond,
		BreakerFailures: int(breaker.GetDownFailures()),
		BreakerSpan:     breaker.GetDownDuration().AsDuration(),
	}}
	var err error
	if config.Egress, err = anywhere(); err == nil {
		s.target, err = target.New(config)
	}
	if err == nil && settings.GetRetry() != nil {
		s.retry, err = routing.CompileListenerRetry(settings.GetRetry())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the endpoint's settings: %w", err)
	}
	return s, nil
}

// attempt makes a running delivery's attempt. One that is aborted, or that
// fails before it is recorded, is repeated under its number by the next run.
func (l *listener) attempt(d *delivery, setup *setup) {
	offer, err := l.offers.take(d.Delivery, l.journal.Offer)
	if err != nil {
		l.fail(journalError(err))
		return
	}
	if !l.serverNow().Before(offer.ExpireTime.AsTime()) {
		l.change(func() { l.postpone(d) })
		return
	}
	policy := setup.retry
	if policy == nil {
		if policy, err = routing.CompileListenerRetry(offer.Retry); err != nil {
			l.fail(fmt.Errorf("cannot use the retry policy of delivery %s: %w", d.Delivery, err))
			return
		}
	}

	call, result := callOf(offer, d.Number), new(attempt.Result)
	call.Target, call.Timeout = setup.target, cmp.Or(l.Timeout, setup.timeout, policy.Timeout())
	if l.sender.Send(l.sending, call, result); l.sending.Err() != nil && !result.Succeeded() {
		return
	}
	outcome := attempt.Judge(call.Number, result, policy)
	report := reportOf(d, result, outcome)
	if err := l.journal.Record(report); err != nil {
		l.fail(journalError(err))
		return
	}
	l.reports.keep(d.Attempt, report, len(report.RequestHeaders)+len(report.ResponseHeaders))
	shown := Attempt{
		Start: result.Start, Duration: result.Duration, Delivery: d.Delivery, Event: offer.Event, Number: call.Number,
		Type: offer.EventType, Method: cmp.Or(offer.Method, http.MethodPost), URL: result.URL, Error: result.Message, Status: result.Status,
	}
	if report.NextAttemptTime != nil {
		shown.Next = report.NextAttemptTime.AsTime()
	}
	l.Attempted(shown)
	l.change(func() {
		l.gate.Ended(result.Feedback(call.Timeout), result.Start, result.End())
		l.watchApp(result)
		l.settle(d, shown.Next)
	})
}

func callOf(offer *hookwheelv1.Offer, number int32) *attempt.Attempt {
	return &attempt.Attempt{
		Request:          event.Request{Method: []byte(offer.Method), Path: offer.Path, Query: offer.Query, Headers: header.FromFields(offer.Headers), Body: offer.Body},
		ChannelHeaders:   header.FromFields(offer.ChannelHeaders),
		TransformHeaders: header.FromFields(offer.TransformHeaders),
		EventID:          header.AppendValue(nil, offer.Event),
		DeliveryID:       header.AppendValue(nil, offer.Delivery),
		EventType:        offer.EventType,
		Number:           int(number),
	}
}

func reportOf(d *delivery, result *attempt.Result, outcome *record.Outcome) *hookwheelv1.AttemptReport {
	report := &hookwheelv1.AttemptReport{
		Delivery:          d.Delivery,
		Attempt:           d.Number,
		StartTime:         timestamppb.New(result.Start),
		Duration:          durationpb.New(result.Duration),
		Url:               outcome.Attempt.Url,
		StatusCode:        int32(result.Status),
		ErrorClass:        result.Class,
		Error:             result.Message,
		RequestHeaders:    header.ToFields(result.SentHeaders),
		ResponseHeaders:   header.ToFields(result.ResponseHeaders),
		ResponseBody:      result.ResponseBody,
		ResponseTruncated: result.Truncated,
		ResponseChecked:   result.ResponseChecked,
	}
	if outcome.Status == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING {
		report.NextAttemptTime = timestamppb.New(time.UnixMilli(outcome.TimeMs))
	}
	return report
}

// watchApp speaks up once when the local app stops taking connections.
func (l *listener) watchApp(result *attempt.Result) {
	down := result.Class == hookwheelv1.ErrorClass_ERROR_CLASS_CONNECTION && result.Status == 0
	if down && !l.appDown {
		l.notify(Unreachable, "Nothing answers at %s. Is your app running?", mask.URL(l.Forward))
	}
	l.appDown = down
}

// settle moves a delivery on from the attempt that was just recorded.
func (l *listener) settle(d *delivery, next time.Time) {
	d.running = false
	l.runningBytes -= d.bytes
	l.outbox = append(l.outbox, d.Attempt)
	switch {
	case next.IsZero():
		l.release(d)
		l.finished[d.Delivery] = d.Number
	case d.ended:
		l.drop(d)
	default:
		d.Number++
		l.schedule(d, next)
	}
}

// postpone keeps a delivery that seems to have expired until the server says that it has ended, in case a clock is wrong.
func (l *listener) postpone(d *delivery) {
	const recheckAfter = 30 * time.Second
	l.gate.Withdrawn()
	d.running, l.runningBytes = false, l.runningBytes-d.bytes
	if d.ended {
		l.drop(d)
	} else {
		l.schedule(d, time.Now().Add(recheckAfter))
	}
}
