package commands

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// Usage returns `hookwheel usage`.
func Usage() *cobra.Command {
	return connected(bind(api.NewProjectServiceClient, api.ProjectServiceClient.GetUsage).command(verb{
		use: "usage", short: "Show a project's events, attempts and traffic by day",
		example: "  hookwheel usage --project shop --since 7d",
		flags: []fields.Flag{
			fields.New("since", "start with the UTC day that holds this time, or this long ago (default: this month)"),
			fields.New("until", "leave out the days that start at or after this time"),
		},
	}, showUsage))
}

func showUsage(s *session, response *hookwheelv1.GetUsageResponse) error {
	day := func(usage *hookwheelv1.Usage) string {
		if usage == response.Total {
			return "total"
		}
		return usage.StartTime.AsTime().Format(time.DateOnly)
	}
	show.Table(s.out, append(response.Days, response.Total), []show.Column[*hookwheelv1.Usage]{
		{Title: "DAY (UTC)", Cell: day},
		{Title: "EVENTS", Field: "events"},
		{Title: "JOBS", Field: "jobs"},
		{Title: "ATTEMPTS", Field: "attempts"},
		{Title: "TRAFFIC (BYTES)", Field: "traffic_bytes"},
	})
	if limit := response.MonthlyTrafficLimitBytes; limit > 0 {
		s.note("The limit is %d bytes of traffic a month.", limit)
	}
	return nil
}
