package api

import (
	"context"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

type projectService struct{ *Server }

// showOnThisNode adds what `serve --dev` allows, which is not stored.
func (s projectService) showOnThisNode(stored *record.Project) *hookwheelv1.Project {
	project := showProject(stored)
	if routed := s.config.Table.FindProject(project.Id); routed != nil && routed.Egress.HasLoopback() {
		project.DevAllowsLoopback = new(true)
	}
	return project
}

func (s projectService) CreateProject(ctx context.Context, request *hookwheelv1.CreateProjectRequest) (*hookwheelv1.CreateProjectResponse, error) {
	response := new(hookwheelv1.CreateProjectResponse)
	return response, s.config.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		scope, err := tx.CreateProject(Actor(ctx), request.Project)
		if err == nil {
			response.Project = s.showOnThisNode(scope.Project())
		}
		return err
	})
}

func (s projectService) GetProject(ctx context.Context, request *hookwheelv1.GetProjectRequest) (*hookwheelv1.GetProjectResponse, error) {
	response := new(hookwheelv1.GetProjectResponse)
	return response, s.view(ctx, request.Id, func(scope *catalog.Scope) error {
		response.Project = s.showOnThisNode(scope.Project())
		return nil
	})
}

func (s projectService) ListProjects(ctx context.Context, request *hookwheelv1.ListProjectsRequest) (*hookwheelv1.ListProjectsResponse, error) {
	wanted, err := listing(ids.Project, request, request.Filter)
	if err != nil {
		return nil, err
	}
	response := new(hookwheelv1.ListProjectsResponse)
	if !authz.SeesAllProjects(caller(ctx)) {
		return response, s.view(ctx, "", func(scope *catalog.Scope) error {
			if own := scope.Project(); wanted.Matches(own.Settings) && own.Settings.GetName() > wanted.After {
				response.Projects = append(response.Projects, s.showOnThisNode(own))
			}
			return nil
		})
	}
	return response, s.config.Catalog.View(func(tx *catalog.Tx) error {
		page := tx.Projects(wanted)
		for _, project := range page.Items {
			response.Projects = append(response.Projects, s.showOnThisNode(project))
		}
		response.NextPageToken = pageToken(ids.Project, page.Next)
		return nil
	})
}

func (s projectService) UpdateProject(ctx context.Context, request *hookwheelv1.UpdateProjectRequest) (*hookwheelv1.UpdateProjectResponse, error) {
	response := new(hookwheelv1.UpdateProjectResponse)
	return response, s.update(ctx, request.Id, func(scope *catalog.Scope) error {
		err := scope.UpdateProject(catalog.Edit[*hookwheelv1.Project]{Set: request.Project, Clear: request.Clear, Etag: request.Etag})
		if err == nil {
			response.Project = s.showOnThisNode(scope.Project())
		}
		return err
	})
}

func (s projectService) DeleteProject(ctx context.Context, request *hookwheelv1.DeleteProjectRequest) (*hookwheelv1.DeleteProjectResponse, error) {
	return new(hookwheelv1.DeleteProjectResponse), s.update(ctx, request.Id, func(scope *catalog.Scope) error {
		return scope.DeleteProject(request.Etag)
	})
}

func (s projectService) GetProjectSecret(ctx context.Context, request *hookwheelv1.GetProjectSecretRequest) (*hookwheelv1.GetProjectSecretResponse, error) {
	response := new(hookwheelv1.GetProjectSecretResponse)
	return response, s.update(ctx, request.Id, func(scope *catalog.Scope) (err error) {
		response.Secret, err = scope.ProjectSecret()
		return err
	})
}

func (s projectService) RotateProjectSecret(ctx context.Context, request *hookwheelv1.RotateProjectSecretRequest) (*hookwheelv1.RotateProjectSecretResponse, error) {
	response := new(hookwheelv1.RotateProjectSecretResponse)
	return response, s.update(ctx, request.Id, func(scope *catalog.Scope) error {
		rotated, err := scope.RotateProjectSecret(catalog.Rotation{Secret: request.Secret, Grace: request.GracePeriod})
		response.Secret, response.PreviousExpireTime = rotated.Secret, rotated.PreviousExpires
		return err
	})
}

func (s projectService) GetUsage(ctx context.Context, request *hookwheelv1.GetUsageRequest) (*hookwheelv1.GetUsageResponse, error) {
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return nil, err
	}
	return s.config.Plane.History.Usage(ctx, project, request)
}
