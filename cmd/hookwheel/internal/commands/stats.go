package commands

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// Stats returns `hookwheel stats`.
func Stats() *cobra.Command {
	service := api.NewStatsServiceClient
	return noun("stats", "See how a project is doing, and what is failing",
		bind(service, api.StatsServiceClient.GetActivity).command(verb{
			use: "activity", short: "Show what was accepted, delivered and failed over time",
			example: "  hookwheel stats activity --window 1d --step 1h",
			flags: []fields.Flag{
				fields.New("window", "how far back to go, up to 7d (default 1h)"),
				fields.New("step", "the span of each row, in whole minutes (default: one that gives up to 100 rows)"),
			},
		}, showActivity),
		bind(service, api.StatsServiceClient.ListTroubledEndpoints).command(verb{
			use: "troubled", short: "List the endpoints that need attention, worst first",
			flags: []fields.Flag{fields.New("limit", "the most to list, up to 100 (default 20)")},
		}, showTroubled),
		bind(service, api.StatsServiceClient.BatchGetEndpointStats).command(verb{
			use: "endpoints", short: "Show the health and backlog of up to 100 endpoints",
			example: "  hookwheel stats endpoints --endpoint billing --endpoint warehouse",
			flags:   []fields.Flag{fields.New("endpoints", "show this `endpoint`").Named("endpoint")},
			check:   needsEndpoint,
		}, func(s *session, response *hookwheelv1.BatchGetEndpointStatsResponse) error {
			show.Table(s.out, response.Endpoints, reportColumns())
			return nil
		}),
		bind(service, api.StatsServiceClient.ListDeadLetterGroups).command(verb{
			use: "dead", short: "Count dead letters by endpoint and cause",
			flags: []fields.Flag{
				fields.New("endpoint", "only those of this `endpoint`"),
				fields.New("limit", "the most groups to list, up to 1000 (default 100)"),
			},
		}, showDeadGroups),
	)
}

func needsEndpoint(s *session) error {
	if !s.command.Flags().Changed("endpoint") {
		return errors.New("--endpoint is missing: give it once for each endpoint")
	}
	return nil
}

func showActivity(s *session, response *hookwheelv1.GetActivityResponse) error {
	s.out.Fields(response.GetStanding())
	busy := slices.DeleteFunc(response.Series, func(a *hookwheelv1.Activity) bool {
		return a.Accepted+a.Delivered+a.FailedAttempts+a.Dead+a.Backlog == 0
	})
	from := func(a *hookwheelv1.Activity) string {
		if a == response.Total {
			return "total"
		}
		return show.Time(a.StartTime)
	}
	section(s, append(busy, response.Total), []show.Column[*hookwheelv1.Activity]{
		{Title: "FROM", Cell: from},
		{Title: "ACCEPTED", Field: "accepted"},
		{Title: "DELIVERED", Field: "delivered"},
		{Title: "FAILED_ATTEMPTS", Field: "failed_attempts"},
		{Title: "DEAD", Field: "dead"},
		{Title: "BACKLOG", Field: "backlog"},
		{Title: "DURATION_P50", Field: "attempt_duration.p50"},
		{Title: "DURATION_P99", Field: "attempt_duration.p99"},
		{Title: "DELAY_P99", Field: "first_attempt_delay.p99"},
	})
	return nil
}

func showTroubled(s *session, response *hookwheelv1.ListTroubledEndpointsResponse) error {
	show.Table(s.out, response.Endpoints, reportColumns())
	if more := response.Total - int64(len(response.Endpoints)); more > 0 {
		s.note("%d more need attention.", more)
	}
	return nil
}

func reportColumns() []show.Column[*hookwheelv1.EndpointReport] {
	return []show.Column[*hookwheelv1.EndpointReport]{
		{Title: "ENDPOINT", Field: "name"},
		{Title: "HEALTH", Field: "stats.health"},
		{Title: "PAUSED", Field: "paused"},
		{Title: "PENDING", Field: "stats.pending"},
		{Title: "OLDEST", Field: "stats.oldest_pending_age"},
		{Title: "UNRESOLVED", Field: "stats.unresolved"},
		{Title: "FAILING_SINCE", Field: "stats.failing_since"},
		{Title: "LAST_ERROR", Field: "stats.last_error"},
	}
}

func showDeadGroups(s *session, response *hookwheelv1.ListDeadLetterGroupsResponse) error {
	show.Table(s.out, response.Groups, []show.Column[*hookwheelv1.DeadLetterGroup]{
		{Title: "ENDPOINT", Cell: func(g *hookwheelv1.DeadLetterGroup) string { return cmp.Or(g.EndpointName, g.Endpoint, "(jobs)") }},
		{Title: "REASON", Field: "status_reason"},
		{Title: "STATUS_CODE", Field: "status_code"},
		{Title: "COUNT", Field: "count"},
		{Title: "LAST", Field: "last_time"},
		{Title: "LAST_ERROR", Field: "last_error"},
	})
	more := response.Total
	for _, group := range response.Groups {
		more -= group.Count
	}
	if more > 0 {
		s.note("%d more dead letters are in smaller groups.", more)
	}
	return nil
}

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
