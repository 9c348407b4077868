package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/egress"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const demoName = "demo"

// Demo is what `serve --dev` shows, and verifies deliveries with.
type Demo struct {
	IngestURL, Secret, HeaderPrefix string
}

// SetUpDemo lets the default project call plain HTTP on loopback, and gives it
// a channel and an endpoint named demo that deliver to url. What exists already
// keeps its token, its secret and its other settings.
func (n *Node) SetUpDemo(ctx context.Context, url string) (demo Demo, err error) {
	err = n.inDefaultProject(ctx, allowLoopback)
	if err != nil {
		return demo, err
	}
	project := n.table.FindProject(catalog.DefaultProject)
	if err := n.guard.CheckURL(ctx, project.Egress, url, nil); err != nil {
		return demo, fmt.Errorf("--forward: %w", err)
	}
	demo.HeaderPrefix = project.HeaderPrefix
	err = n.inDefaultProject(ctx, func(scope *catalog.Scope) error {
		channel, err := scope.Channel(demoName)
		if errors.Is(err, catalog.ErrNotFound) {
			channel, err = scope.CreateChannel(&hookwheelv1.Channel{Name: new(demoName)})
		}
		if err != nil {
			return err
		}
		demo.IngestURL = n.cluster.PublicURL() + egress.IngestRoute + channel.Token
		if err := aimDemoEndpoint(scope, channel.Settings.Id, url); err != nil {
			return err
		}
		demo.Secret, err = scope.EndpointSecret(demoName)
		return err
	})
	return demo, err
}

func (n *Node) inDefaultProject(ctx context.Context, change func(*catalog.Scope) error) error {
	return n.catalog.UpdateAs(ctx, catalog.Actor{Name: "serve --dev"}, catalog.DefaultProject, change)
}

func allowLoopback(scope *catalog.Scope) error {
	old := cmp.Or(scope.Project().Settings.Egress, new(hookwheelv1.EgressPolicy))
	policy := proto.CloneOf(old)
	policy.AllowHttp = new(true)
	for _, network := range []string{"127.0.0.0/8", "::1/128"} {
		if !slices.Contains(policy.AllowNetworks, network) {
			policy.AllowNetworks = append(policy.AllowNetworks, network)
		}
	}
	if proto.Equal(policy, old) {
		return nil
	}
	return scope.UpdateProject(catalog.Edit[*hookwheelv1.Project]{Set: &hookwheelv1.Project{Egress: policy}})
}

func aimDemoEndpoint(scope *catalog.Scope, channel, url string) error {
	settings := &hookwheelv1.Endpoint{Name: new(demoName), Channels: []string{channel}, Destination: &hookwheelv1.Endpoint_Url{Url: url}}
	existing, err := scope.Endpoint(demoName)
	if errors.Is(err, catalog.ErrNotFound) {
		_, err = scope.CreateEndpoint(settings)
		return err
	}
	if err != nil {
		return err
	}
	if settings.Channels = existing.Settings.Channels; !slices.Contains(settings.Channels, channel) {
		settings.Channels = append(slices.Clone(settings.Channels), channel)
	} else if existing.Settings.GetUrl() == url {
		return nil
	}
	_, err = scope.UpdateEndpoint(demoName, catalog.Edit[*hookwheelv1.Endpoint]{Set: settings})
	return err
}
