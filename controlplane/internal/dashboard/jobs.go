package dashboard

import hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"

func jobsPage(v *visit) error {
	p := v.parameters()
	request := &hookwheelv1.ListJobsRequest{Project: v.project, Filter: p.jobFilter(), PageSize: pageSize, PageToken: v.Typed("page")}
	var page *hookwheelv1.ListJobsResponse
	if p.err == nil {
		page, p.err = v.jobs.ListJobs(v.ctx, request)
	}
	return v.listed("jobs", "Jobs", page, p.err)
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
