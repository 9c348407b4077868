package dev

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	demoName = "demo"
	// spareDemoName is the demo endpoint's name where a user has one named demo.
	spareDemoName = "demo-dev"
)

// Demo is what `serve --dev` shows, and verifies deliveries with.
type Demo struct {
	IngestURL, Secret, HeaderPrefix string
}

// SetUpDemo gives the default project a channel and an endpoint named demo that
// deliver to url. What an earlier call made keeps its token, its secret and its
// other settings. The node needs its Dev setting to deliver to loopback.
func (m Mode) SetUpDemo(ctx context.Context, url string) (demo Demo, err error) {
	project := m.Table.FindProject(catalog.DefaultProject)
	if err := m.Guard.CheckURL(ctx, project.Egress, url, nil); err != nil {
		return demo, fmt.Errorf("--forward: %w", err)
	}
	demo.HeaderPrefix = project.HeaderPrefix
	endpoint, err := m.demoEndpointName()
	if err != nil {
		return demo, err
	}
	err = m.inDefaultProject(ctx, func(scope *catalog.Scope) error {
		channel, err := scope.Channel(demoName)
		if errors.Is(err, catalog.ErrNotFound) {
			channel, err = scope.CreateChannel(&hookwheelv1.Channel{Name: new(demoName)})
		}
		if err != nil {
			return err
		}
		demo.IngestURL = m.PublicURL() + mask.IngestRoute + channel.Token
		if err := saveDemoEndpoint(scope, endpoint, channel.Settings.Id, url); err != nil {
			return err
		}
		demo.Secret, err = scope.EndpointSecret(endpoint)
		return err
	})
	return demo, err
}

// demoEndpointName returns a name that is free, or that of an endpoint which --dev made. Pointing a user's
// endpoint at the demo's receiver would take its events away.
func (m Mode) demoEndpointName() (name string, err error) {
	err = m.viewDefaultProject(func(scope *catalog.Scope) error {
		for _, name = range []string{demoName, spareDemoName} {
			existing, err := scope.Endpoint(name)
			if err != nil || madeByDev(scope, "endpoint.create", existing.Settings) {
				return nil
			}
		}
		return fmt.Errorf("--dev did not make the endpoints %q and %q, and will not change them: rename one, or use another --data-dir", demoName, spareDemoName)
	})
	return name, err
}

func saveDemoEndpoint(scope *catalog.Scope, name, channel, url string) error {
	settings := &hookwheelv1.Endpoint{Name: &name, Channels: []string{channel}, Destination: &hookwheelv1.Endpoint_Url{Url: url}}
	existing, err := scope.Endpoint(name)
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
	_, err = scope.UpdateEndpoint(name, catalog.Edit[*hookwheelv1.Endpoint]{Set: settings})
	return err
}
