package pull

import (
	"errors"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/dataplane/rules"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

func settingsOf(endpoint *routing.Endpoint) *hookwheelv1.ListenerSettings {
	sending := &endpoint.CLI.Sending
	settings := &hookwheelv1.ListenerSettings{
		Endpoint:               ids.Endpoint.Format(endpoint.ID),
		Name:                   endpoint.Name,
		Paused:                 endpoint.Paused || endpoint.Disabled,
		Headers:                header.ToFields(sending.Headers),
		HeaderPrefix:           sending.HeaderPrefix,
		IdempotencyKeyMode:     sending.IdempotencyKey,
		SignatureHeader:        sending.SignatureHeader,
		StandardWebhooksPrefix: sending.StandardWebhooksPrefix,
		ResponseLimitBytes:     int32(sending.ResponseLimit),
		MaxConcurrency:         int32(endpoint.MaxConcurrency),
		RateLimitPerSecond:     endpoint.RatePerSecond,
		DeliveryIntervalMs:     int32(endpoint.Interval.Milliseconds()),
	}
	for _, secret := range sending.Secrets {
		shown := &hookwheelv1.SigningSecret{Secret: secret.Text}
		if !secret.Expires.IsZero() {
			shown.ExpireTime = timestamppb.New(secret.Expires)
		}
		settings.Secrets = append(settings.Secrets, shown)
	}
	policy, timeout := endpoint.Own()
	if policy != nil {
		settings.Retry = spellOut(policy)
	}
	if timeout != 0 {
		settings.Timeout = durationpb.New(timeout)
	}
	if health := endpoint.Health; endpoint.CircuitBreaker {
		settings.CircuitBreaker = &hookwheelv1.HealthPolicy{DownFailures: new(int32(health.DownFailures)), DownDuration: durationpb.New(health.DownDuration)}
	}
	return settings
}

func spellOut(policy *sched.RetryPolicy) *hookwheelv1.RetryPolicy {
	message := routing.ShowRetry(policy)
	message.KeepsTrying = nil
	return message
}

// prepare makes a delivery's offer. The offer is nil if the delivery ends here
// instead, or if its payload has expired only by an unconfirmed clock.
func (p *pull) prepare(id ids.ID, delivery *record.Delivery) (*hookwheelv1.Offer, error) {
	if delivery.AwaitsExpiry(p.Clock.Now(), p.Clock.Confirmed()) {
		return nil, nil
	}
	payload, err := p.payload(delivery)
	if err != nil {
		return nil, err
	} else if payload == nil {
		p.end(id, delivery, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_PAYLOAD_EXPIRED)
		return nil, nil
	}
	channel := p.Table.Channel(ids.FromBytes(delivery.Channel))
	output, err := p.transform(delivery, channel, payload)
	switch {
	case errors.As(err, new(rules.Failure)):
		outcome := p.end(id, delivery, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_ERROR)
		outcome.Detail = rules.Detail(err)
		p.Dispatcher.FailOver(outcome, p.endpoint, delivery, payload)
		return nil, nil
	case err != nil:
		return nil, err
	case output == nil:
		p.end(id, delivery, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED, hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_SKIPPED)
		return nil, nil
	}

	request := &output.Request
	if err := request.CheckMethod(); err != nil {
		outcome := p.end(id, delivery, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_UNSENDABLE)
		outcome.Detail = err.Error()
		p.Dispatcher.FailOver(outcome, p.endpoint, delivery, payload)
		return nil, nil
	}
	request.Headers = channel.HeadersToSend(request.Headers, new([]byte))
	offer := &hookwheelv1.Offer{
		Delivery:         ids.Delivery.Format(id),
		Attempt:          int32(len(delivery.Attempts) + 1),
		Event:            ids.Event.Format(ids.FromBytes(delivery.Event)),
		EventType:        strings.ToValidUTF8(delivery.EventType, "\uFFFD"),
		Method:           strings.ToValidUTF8(string(request.Method), "\uFFFD"),
		Path:             request.Path,
		Query:            request.Query,
		Headers:          header.ToFields(request.Headers),
		Body:             request.Body,
		TransformHeaders: header.ToFields(output.Headers),
		Retry:            spellOut(p.Table.InheritedCLIRetry(p.project, ids.FromBytes(delivery.Channel))),
		ExpireTime:       timestamppb.New(time.UnixMilli(delivery.PayloadDeadlineMs)),
	}
	if channel != nil {
		offer.ChannelHeaders = header.ToFields(channel.Headers)
		p.bytes += len(channel.Headers)
	}
	p.bytes += len(request.Path) + len(request.Query) + len(request.Headers) + len(request.Body) + len(output.Headers)
	return offer, nil
}

func (p *pull) transform(delivery *record.Delivery, channel *routing.Channel, payload *record.Payload) (*rules.Output, error) {
	request := event.Request{Method: payload.Method, Path: payload.Path, Query: payload.Query, Headers: payload.Headers, Body: payload.Body}
	if p.endpoint.Transform == "" {
		return &rules.Output{Request: request}, nil
	}
	event := rules.Event{Type: delivery.EventType, Request: request, MaxBodyBytes: routing.MaxBodyBytes}
	if channel != nil {
		event.MaxBodyBytes = channel.MaxBodyBytes
	}
	return p.Rules.Transform(p.ctx, p.id, p.endpoint.Transform, event)
}

func (p *pull) end(id ids.ID, delivery *record.Delivery, status hookwheelv1.DeliveryStatus, reason hookwheelv1.StatusReason) *record.Outcome {
	outcome := &record.Outcome{Number: uint32(len(delivery.Attempts) + 1), Status: status, Reason: reason, TimeMs: p.Clock.Now().UnixMilli()}
	p.address(outcome, id, delivery)
	p.outcomes = append(p.outcomes, outcome)
	return outcome
}

// address says which delivery an outcome is of.
func (d *desk) address(outcome *record.Outcome, id ids.ID, delivery *record.Delivery) {
	channel := d.Table.Channel(ids.FromBytes(delivery.Channel))
	outcome.Project, outcome.Delivery, outcome.Notification = d.project[:], id.Bytes(), channel != nil && channel.System
}
