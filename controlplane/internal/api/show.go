package api

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Stored objects reach an answer only through these functions, which add the
// output-only fields and mask those that a configuration file has marked as
// secret. The interceptor in mask.go masks the rest.

func showProject(stored *record.Project) *hookwheelv1.Project {
	project := proto.CloneOf(stored.Settings)
	showSpan(project.Retry)
	return project
}

func (s *Server) showChannel(stored *record.Channel) *hookwheelv1.Channel {
	channel := proto.CloneOf(stored.Settings)
	mask.Fields(channel, stored.Provenance.GetSecretFields())
	showSpan(channel.Retry)
	if stored.Token != "" && !channel.GetPublishOnly() {
		channel.IngestUrl = strings.TrimRight(s.config.PublicURL(), "/") + mask.IngestRoute + stored.Token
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
	mask.Fields(endpoint, stored.Provenance.GetSecretFields())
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
