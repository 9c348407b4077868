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
	// Request is nil once it has expired.
	Request *hookwheelv1.Payload
}

func jobPage(v *visit) error {
	var found *hookwheelv1.GetJobResponse
	var stored *hookwheelv1.GetJobPayloadResponse
	c := v.together()
	start(c, &found, v.jobs.GetJob, &hookwheelv1.GetJobRequest{Project: v.project, Id: v.id})
	start(c, &stored, v.jobs.GetJobPayload, &hookwheelv1.GetJobPayloadRequest{Project: v.project, Id: v.id})
	if err := c.Wait(); err != nil {
		return err
	}
	return v.render("job", "Job", jobView{Job: found.Job, Timeline: v.timeline(found.Job.Delivery), Request: stored.Payload})
}

func downloadJob(v *visit) error {
	stored, err := v.jobs.GetJobPayload(v.ctx, &hookwheelv1.GetJobPayloadRequest{Project: v.project, Id: v.id})
	if err != nil {
		return err
	}
	if stored.Expired {
		return errExpired("this job's body")
	}
	return v.download(v.id+bodySuffix, stored.Payload.Body)
}
