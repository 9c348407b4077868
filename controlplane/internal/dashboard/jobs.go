package dashboard

import hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"

func jobsPage(v *visit) error {
	p := v.parameters()
	request := &hookwheelv1.ListJobsRequest{Project: v.project, Filter: p.jobFilter(), PageSize: pageSize, PageToken: v.Typed("page")}
	return filteredList(v, p, "jobs", "Jobs", v.jobs.ListJobs, request)
}

type jobView struct {
	Job      *hookwheelv1.Job
	Timeline timeline
}

func jobPage(v *visit) error {
	found, err := v.jobs.GetJob(v.ctx, &hookwheelv1.GetJobRequest{Project: v.project, Id: v.id})
	if err != nil {
		return err
	}
	return v.render("job", "Job", jobView{found.Job, v.timeline(found.Job.Delivery)})
}
