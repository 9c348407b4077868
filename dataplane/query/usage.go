package query

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// PartitionUsage returns what one partition has counted.
func (r *Reader) PartitionUsage(ctx context.Context, number uint16, query *record.UsageQuery) (*record.UsageDays, error) {
	return client.Ask[record.UsageDays](ctx, r.Partitions, number, &record.Query{Kind: &record.Query_Usage{Usage: query}})
}

// Usage adds up what the partitions have counted for a project.
func (r *Reader) Usage(ctx context.Context, project *routing.Project, request *hookwheelv1.GetUsageRequest) (*hookwheelv1.GetUsageResponse, error) {
	query, err := r.usageQuery(project.ID, request)
	if err != nil {
		return nil, err
	}
	answers, err := client.AskAll[record.UsageDays](ctx, r.Partitions, r.Partitions.All(), &record.Query{Kind: &record.Query_Usage{Usage: query}})
	if err != nil {
		return nil, err
	}

	response := &hookwheelv1.GetUsageResponse{Total: usageFrom(query.FromDay), MonthlyTrafficLimitBytes: project.Limits.MonthlyTrafficBytes}
	days := map[uint32]*hookwheelv1.Usage{}
	for _, answer := range answers {
		for _, counted := range answer.Days {
			if days[counted.Day] == nil {
				days[counted.Day] = usageFrom(counted.Day)
			}
			addUsage(days[counted.Day], counted.Usage)
			addUsage(response.Total, counted.Usage)
		}
	}
	for _, day := range slices.Sorted(maps.Keys(days)) {
		response.Days = append(response.Days, days[day])
	}
	return response, nil
}

func (r *Reader) usageQuery(project ids.ID, request *hookwheelv1.GetUsageRequest) (*record.UsageQuery, error) {
	for field, bound := range map[string]*timestamppb.Timestamp{"since": request.Since, "until": request.Until} {
		if bound != nil && (!bound.IsValid() || bound.Seconds < 0) {
			return nil, &routing.FieldError{Field: field, Problem: "must be a time from 1970 to 9999"}
		}
	}
	query := &record.UsageQuery{Projects: [][]byte{project[:]}, BeforeDay: math.MaxUint32}
	last := r.Clock.Now()
	if request.Until != nil {
		last = time.UnixMilli(max(record.CeilMillis(request.Until.AsTime())-1, 0))
		query.BeforeDay = record.Day(last.UnixMilli()) + 1
	}
	first := record.MonthStart(last)
	if request.Since != nil {
		if first = request.Since.AsTime(); request.Until != nil && !first.Before(request.Until.AsTime()) {
			return nil, &routing.FieldError{Field: "until", Problem: "must be after since"}
		}
	}
	query.FromDay = record.Day(first.UnixMilli())
	return query, nil
}

func usageFrom(day uint32) *hookwheelv1.Usage {
	return &hookwheelv1.Usage{StartTime: timestamppb.New(record.DayStart(day))}
}

func addUsage(sum *hookwheelv1.Usage, counted *record.Usage) {
	sum.Events += int64(counted.GetEvents())
	sum.Jobs += int64(counted.GetJobs())
	sum.Attempts += int64(counted.GetAttempts())
	sum.TrafficBytes += int64(counted.GetTrafficBytes())
}
