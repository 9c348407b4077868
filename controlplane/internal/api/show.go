package api

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Stored objects reach an answer only through these functions, which mask their
// credentials and add the output-only fields.

func showProject(stored *record.Project) *hookwheelv1.Project {
	project := proto.CloneOf(stored.Settings)
	catalog.MaskProject(project)
	showSpan(project.Retry)
	return project
}

func (s *Server) showChannel(ctx context.Context, stored *record.Channel) *hookwheelv1.Channel {
	channel := proto.CloneOf(stored.Settings)
	catalog.MaskChannel(channel)
	catalog.Hide(channel, stored.Provenance)
	showSpan(channel.Retry)
	if stored.Token != "" && !channel.GetPublishOnly() && seesIngestURLs(caller(ctx)) {
		channel.IngestUrl = strings.TrimRight(s.config.PublicURL(), "/") + egress.IngestRoute + stored.Token
	}
	return channel
}

func showEndpoint(scope *catalog.Scope, stored *record.Endpoint) *hookwheelv1.Endpoint {
	endpoint := proto.CloneOf(stored.Settings)
	var first *record.Channel
	if len(endpoint.Channels) > 0 {
		first, _ = scope.Channel(endpoint.Channels[0]) // a channel outlives its subscribers
	}
	policy, timeout := routing.EffectiveRetry(endpoint, first.GetSettings(), scope.Project().Settings)
	endpoint.EffectiveRetry, endpoint.EffectiveTimeout = policy, durationpb.New(timeout)
	catalog.MaskEndpoint(endpoint)
	catalog.Hide(endpoint, stored.Provenance)
	if endpoint.Retry != nil { // Its preset may depend on the kind of endpoint.
		endpoint.Retry.KeepsTrying = policy.KeepsTrying
	}
	return endpoint
}

func showSpan(policy *hookwheelv1.RetryPolicy) {
	if policy != nil {
		policy.KeepsTrying = routing.KeepsTrying(policy)
	}
}
