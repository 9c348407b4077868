package dev

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const cleanUpLimit = 30 * time.Second

// builtInReceiver matches the URL of the receiver that ends with `serve --dev`.
var builtInReceiver = regexp.MustCompile(`^http://127\.0\.0\.1:\d+/demo$`)

// CleanUp removes the access that an earlier `serve --dev` has left in
// the catalog. It logs what it cannot remove.
func (m Mode) CleanUp(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, cleanUpLimit)
	defer cancel()
	if err := m.deleteKey(limited); err != nil && ctx.Err() == nil {
		m.Logger.Warn("cannot delete the admin key that serve --dev made", "key", KeyName, "error", err)
	}
	if err := m.resetEgress(limited); err != nil && ctx.Err() == nil {
		m.Logger.Warn("an earlier serve --dev stored plain HTTP and loopback in the egress policy of project default, and they are still allowed; "+
			"change the policy with `hookwheel project update default`", "kept_because", err)
	}
}

func (m Mode) deleteKey(ctx context.Context) error {
	var id string
	err := m.viewDefaultProject(func(scope *catalog.Scope) error {
		if key, err := scope.Key(KeyName); err == nil && madeByDev(scope, "key.create", key.Settings) {
			id = key.Settings.Id
		}
		return nil
	})
	if id == "" || err != nil {
		return err
	}
	err = m.inDefaultProject(ctx, func(scope *catalog.Scope) error { return scope.DeleteKey(id) })
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	return err
}

// resetEgress removes an egress policy that an earlier version of `serve --dev` stored. It keeps the policy if
// anyone else has ever set one, or if an endpoint or a pending job needs it.
func (m Mode) resetEgress(ctx context.Context) error {
	var project *hookwheelv1.Project
	var editors, urls []string
	err := m.viewDefaultProject(func(scope *catalog.Scope) error {
		project = scope.Project().Settings
		if policy := project.Egress; policy.GetAllowHttp() && slices.Contains(policy.AllowNetworks, "127.0.0.0/8") {
			editors = egressEditors(scope)
		}
		return nil
	})
	if err != nil || len(editors) == 0 || editors[0] != Actor {
		return err
	}
	stored := &hookwheelv1.EgressPolicy{AllowHttp: new(true), AllowNetworks: []string{"127.0.0.0/8", "::1/128"}}
	if len(editors) > 1 || !proto.Equal(project.Egress, stored) {
		return errors.New("an admin had set a policy before, and the audit log does not say what it was")
	}
	if err = m.viewDefaultProject(func(scope *catalog.Scope) (err error) {
		urls, err = endpointURLs(scope)
		return err
	}); err != nil {
		return err
	}
	if err := m.checkDefaultEgressSuffices(ctx, urls); err != nil {
		return err
	}
	err = m.inDefaultProject(ctx, func(scope *catalog.Scope) error {
		return scope.UpdateProject(catalog.Edit[*hookwheelv1.Project]{Clear: []string{"egress"}, Etag: project.Etag})
	})
	if err == nil {
		m.Logger.Info("removed the egress policy that an earlier serve --dev stored in project default")
	}
	return err
}

// egressEditors returns who has changed the project's egress policy, latest first.
func egressEditors(scope *catalog.Scope) (actors []string) {
	for entry := range auditEntries(scope, time.Time{}, &hookwheelv1.AuditFilter{Actions: []string{"project.update"}}) {
		if slices.Contains(entry.Fields, "egress") {
			actors = append(actors, entry.Actor)
		}
	}
	return actors
}

// endpointURLs returns the URLs that the project's endpoints call, but for the built-in receiver's.
func endpointURLs(scope *catalog.Scope) (urls []string, err error) {
	for listing := (catalog.Listing{Size: pageSize}); ; {
		page, err := scope.Endpoints(listing, nil)
		for _, endpoint := range page.Items {
			if settings := endpoint.Settings; settings.GetName() != demoName || !builtInReceiver.MatchString(settings.GetUrl()) {
				urls = append(urls, settings.GetUrl(), settings.GetOauth2().GetTokenUrl())
			}
		}
		if listing.After = page.Next; page.Next == "" {
			return urls, err
		}
	}
}

// checkDefaultEgressSuffices returns an error if an endpoint's URL or a pending
// job needs more than the default policy.
func (m Mode) checkDefaultEgressSuffices(ctx context.Context, urls []string) error {
	checked := map[egress.Destination]bool{}
	check := func(caller, url string) error {
		if _, destination, err := egress.ParseURL(url); err == nil && !checked[destination] {
			checked[destination] = true
			if m.Guard.CheckURL(ctx, nil, url, nil) != nil {
				return fmt.Errorf("%s needs them to call %s", caller, destination.Host)
			}
		}
		return nil
	}
	for _, url := range urls {
		if err := check("an endpoint", url); err != nil {
			return err
		}
	}
	project := m.Table.FindProject(catalog.DefaultProject).ID
	pending := &hookwheelv1.JobFilter{Statuses: []hookwheelv1.DeliveryStatus{hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING}}
	for paging := (query.Paging{Size: pageSize}); ; {
		jobs, err := m.Plane.History.Jobs(ctx, project, pending, paging)
		if err != nil {
			return err
		}
		for _, job := range jobs.Items {
			if err := check("a pending job", job.Url); err != nil {
				return err
			}
		}
		if paging.Before = jobs.Next; jobs.Next.IsZero() {
			return ctx.Err()
		}
	}
}
