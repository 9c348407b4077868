package pull

import (
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/routing"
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

// Send implements destination.Destination. It adds the attempt to the pull's answer as an offer.
func (p *pull) Send(_ context.Context, a *attempt.Attempt, _ *attempt.Result) (made bool) {
	request := &a.Request
	p.answer.Deliveries = append(p.answer.Deliveries, &hookwheelv1.Offer{
		Delivery:         string(a.DeliveryID),
		Attempt:          int32(a.Number),
		Event:            string(a.EventID),
		EventType:        strings.ToValidUTF8(a.EventType, "\uFFFD"),
		Method:           strings.ToValidUTF8(string(request.Method), "\uFFFD"),
		Path:             request.Path,
		Query:            request.Query,
		Headers:          header.ToFields(request.Headers),
		Body:             request.Body,
		ChannelHeaders:   header.ToFields(a.ChannelHeaders),
		TransformHeaders: header.ToFields(a.TransformHeaders),
		Retry:            spellOut(p.Table.InheritedCLIRetry(p.project, a.Channel)),
		ExpireTime:       timestamppb.New(a.Expires),
	})
	p.bytes += len(request.Path) + len(request.Query) + len(request.Headers) + len(request.Body) + len(a.ChannelHeaders) + len(a.TransformHeaders)
	return false
}
