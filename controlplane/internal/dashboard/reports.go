package dashboard

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/chart"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// This file has the pages that only report: the audit log, usage and the cluster.

func auditPage(v *visit) error {
	p := v.parameters()
	filter := &hookwheelv1.AuditFilter{Actors: p.texts("actor"), Actions: p.texts("action"), Objects: p.texts("object"), Since: p.time("since"), Until: p.time("until")}
	request := &hookwheelv1.ListAuditEntriesRequest{Project: v.project, Filter: filter, PageSize: pageSize, PageToken: v.Typed("page")}
	return filteredList(v, p, "audit", "Audit log", v.audit.ListAuditEntries, request)
}

type usageView struct {
	*hookwheelv1.GetUsageResponse
	Month             time.Time
	Previous, Next    string
	Accepted, Traffic chart.Chart
}

func usagePage(v *visit) error {
	const layout = "2006-01"
	month, err := time.Parse(layout, cmp.Or(v.Typed("month"), time.Now().UTC().Format(layout)))
	if err != nil {
		return invalid("month", "%.64q is not a month like 2030-01", v.Typed("month"))
	}
	end := month.AddDate(0, 1, 0)
	usage, err := v.projects.GetUsage(v.ctx, &hookwheelv1.GetUsageRequest{Project: v.project, Since: timestamppb.New(month), Until: timestamppb.New(end)})
	if err != nil {
		return err
	}
	page := usageView{GetUsageResponse: usage, Month: month, Previous: month.AddDate(0, -1, 0).Format(layout)}
	if end.Before(time.Now()) {
		page.Next = end.Format(layout)
	}
	var days []*hookwheelv1.Usage
	for day := month; day.Before(end); day = day.AddDate(0, 0, 1) {
		days = append(days, &hookwheelv1.Usage{StartTime: timestamppb.New(day)})
	}
	for _, used := range usage.Days {
		days[used.StartTime.AsTime().Day()-1] = used
	}
	page.Accepted, page.Traffic = chartUsage(days)
	slices.Reverse(usage.Days)
	return v.render("usage", "Usage", page)
}

func clusterPage(v *visit) error {
	found, err := v.cluster.GetCluster(v.ctx, new(hookwheelv1.GetClusterRequest))
	if err != nil {
		return err
	}
	return v.render("cluster", "Cluster", found.Cluster)
}
