package dashboard

import (
	"slices"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func home(v *visit) error { return v.redirect(v.Base) }

// Switchable returns the projects that the switcher offers, the current one among them. The list of projects has the rest.
func (v *visit) Switchable() []*hookwheelv1.Project {
	const few = 8
	page, err := v.projects.ListProjects(v.ctx, &hookwheelv1.ListProjectsRequest{PageSize: few})
	if err != nil || !slices.ContainsFunc(page.Projects, func(listed *hookwheelv1.Project) bool { return listed.Id == v.project }) {
		return append(page.GetProjects(), v.Project)
	}
	return page.Projects
}

func projectsPage(v *visit) error {
	page, err := v.projects.ListProjects(v.ctx, &hookwheelv1.ListProjectsRequest{
		Filter: &hookwheelv1.ProjectFilter{NamePrefix: v.Typed("q")}, PageSize: pageSize, PageToken: v.Typed("page"),
	})
	return v.listed("projects", "Projects", page, err)
}

func createProject(v *visit) error {
	created, err := v.projects.CreateProject(v.ctx, &hookwheelv1.CreateProjectRequest{Project: &hookwheelv1.Project{Name: new(v.Typed("name"))}})
	if err != nil {
		return err
	}
	return v.redirect(projectsPath + "/" + created.Project.GetName())
}
