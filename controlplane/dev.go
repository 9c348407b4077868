package controlplane

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// devActor is the audit log's name for `serve --dev`. No key can have it.
	devActor = "serve --dev"

	cleanUpLimit    = 30 * time.Second
	cleanUpPageSize = 1000
)

// builtInReceiver matches the URL of the receiver that ends with `serve --dev`.
var builtInReceiver = regexp.MustCompile(`^http://127\.0\.0\.1:\d+/demo$`)

func (n *Node) inDefaultProject(ctx context.Context, change func(*catalog.Scope) error) error {
	return n.catalog.UpdateAs(ctx, catalog.Actor{Name: devActor}, catalog.DefaultProject, change)
}

func (n *Node) viewDefaultProject(read func(*catalog.Scope) error) error {
	return n.catalog.View(func(tx *catalog.Tx) error {
		scope, err := tx.Scope(catalog.Actor{Name: devActor}, catalog.DefaultProject)
		if err != nil {
			return err
		}
		return read(scope)
	})
}

// CleanUpAfterDev takes back the access that an earlier `serve --dev` has left in
// the catalog. What it cannot take back it logs.
func (n *Node) CleanUpAfterDev(ctx context.Context) {
	if n.config.Role == RoleData {
		return
	}
	limited, cancel := context.WithTimeout(ctx, cleanUpLimit)
	defer cancel()
	if err := n.deleteDevKey(limited); err != nil && ctx.Err() == nil {
		n.config.Logger.Warn("cannot delete the admin key that serve --dev made", "key", devKeyName, "error", err)
	}
	if err := n.resetDevEgress(limited); err != nil && ctx.Err() == nil {
		n.config.Logger.Warn("an earlier serve --dev stored plain HTTP and loopback in the egress policy of project default, and they are still allowed; "+
			"change the policy with `hookwheel project update default`", "kept_because", err)
	}
}

func (n *Node) deleteDevKey(ctx context.Context) error {
	var id string
	err := n.viewDefaultProject(func(scope *catalog.Scope) error {
		if key, err := scope.Key(devKeyName); err == nil && madeByDev(scope, "key.create", key.Settings) {
			id = key.Settings.Id
		}
		return nil
	})
	if id == "" || err != nil {
		return err
	}
	err = n.inDefaultProject(ctx, func(scope *catalog.Scope) error { return scope.DeleteKey(id) })
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	return err
}

// resetDevEgress removes an egress policy that `serve --dev` once stored, if
// nobody else has ever set one and no delivery would die for the lack of it. A
// policy that an admin has changed since is the admin's.
func (n *Node) resetDevEgress(ctx context.Context) error {
	var project *hookwheelv1.Project
	var editors, urls []string
	err := n.viewDefaultProject(func(scope *catalog.Scope) error {
		project = scope.Project().Settings
		if policy := project.Egress; policy.GetAllowHttp() && slices.Contains(policy.AllowNetworks, "127.0.0.0/8") {
			editors = egressEditors(scope)
		}
		return nil
	})
	if err != nil || len(editors) == 0 || editors[0] != devActor {
		return err
	}
	stored := &hookwheelv1.EgressPolicy{AllowHttp: new(true), AllowNetworks: []string{"127.0.0.0/8", "::1/128"}}
	if len(editors) > 1 || !proto.Equal(project.Egress, stored) {
		return errors.New("an admin had set a policy before, and the audit log does not say what it was")
	}
	if err = n.viewDefaultProject(func(scope *catalog.Scope) (err error) {
		urls, err = endpointURLs(scope)
		return err
	}); err != nil {
		return err
	}
	if err := n.checkDefaultEgressSuffices(ctx, urls); err != nil {
		return err
	}
	err = n.inDefaultProject(ctx, func(scope *catalog.Scope) error {
		return scope.UpdateProject(catalog.Edit[*hookwheelv1.Project]{Clear: []string{"egress"}, Etag: project.Etag})
	})
	if err == nil {
		n.config.Logger.Info("removed the egress policy that an earlier serve --dev stored in project default")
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
	for listing := (catalog.Listing{Size: cleanUpPageSize}); ; {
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
func (n *Node) checkDefaultEgressSuffices(ctx context.Context, urls []string) error {
	checked := map[egress.Destination]bool{}
	check := func(caller, url string) error {
		if _, destination, err := egress.ParseURL(url); err == nil && !checked[destination] {
			checked[destination] = true
			if n.guard.CheckURL(ctx, nil, url, nil) != nil {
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
	project := n.table.FindProject(catalog.DefaultProject).ID
	pending := &hookwheelv1.JobFilter{Statuses: []hookwheelv1.DeliveryStatus{hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING}}
	for paging := (query.Paging{Size: cleanUpPageSize}); ; {
		jobs, err := n.plane.History.Jobs(ctx, project, pending, paging)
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

// created is what the settings of a key and of an endpoint have.
type created interface {
	GetId() string
	GetCreateTime() *timestamppb.Timestamp
}

// madeByDev looks an object's creation up in the audit log.
func madeByDev(scope *catalog.Scope, action string, object created) bool {
	since := object.GetCreateTime().AsTime().Truncate(time.Millisecond)
	for entry := range auditEntries(scope, since, &hookwheelv1.AuditFilter{Actions: []string{action}, Objects: []string{object.GetId()}}) {
		if entry.Actor == devActor {
			return true
		}
	}
	return false
}

// auditEntries yields all that a filter selects, newest first.
func auditEntries(scope *catalog.Scope, since time.Time, filter *hookwheelv1.AuditFilter) iter.Seq[*record.AuditEntry] {
	return func(yield func(*record.AuditEntry) bool) {
		for period := (catalog.Period{Since: since, Size: cleanUpPageSize}); ; {
			page := scope.AuditEntries(period, filter)
			for _, entry := range page.Items {
				if !yield(entry) {
					return
				}
			}
			if period.Before = page.Next; page.Next == "" {
				return
			}
		}
	}
}
