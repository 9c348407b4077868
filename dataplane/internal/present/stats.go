package present

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// EndpointStats shows the figures of an endpoint's queue.
func EndpointStats(stats *record.QueueStats, health routing.HealthPolicy) *hookwheelv1.EndpointStats {
	failures := stats.Streak.GetFailures()
	shown := &hookwheelv1.EndpointStats{
		Health:                health.Of(int(failures), stats.Streak.Span()),
		Pending:               int64(stats.Pending),
		Dead:                  int64(stats.Dead),
		Unresolved:            int64(stats.Unresolved),
		OldestPendingDelivery: ids.Delivery.Format(ids.FromBytes(stats.OldestPending)),
		OldestPendingAge:      durationpb.New(time.Duration(stats.OldestPendingAgeMs) * time.Millisecond),
		InFlight:              int32(stats.InFlight),
		ConsecutiveFailures:   int32(failures),
		FailingSince:          timestamp(stats.Streak.GetFirstMs()),
		LastError:             stats.Streak.GetLastError(),
		LastSuccessTime:       timestamp(stats.LastSuccessMs),
	}
	for n, minute := range stats.Minutes {
		meanUS := minute.DurationUs / int64(max(minute.Succeeded+minute.Failed, 1))
		shown.Series = append(shown.Series, &hookwheelv1.StatsMinute{
			StartTime:    timestamp((stats.FirstMinute + int64(n)) * time.Minute.Milliseconds()),
			Succeeded:    int64(minute.Succeeded),
			Failed:       int64(minute.Failed),
			MeanDuration: durationpb.New(time.Duration(meanUS) * time.Microsecond),
		})
	}
	return shown
}

// Activity shows what was counted in one step of a series.
func Activity(a *record.Activity, startMinute, backlog int64) *hookwheelv1.Activity {
	return &hookwheelv1.Activity{
		StartTime:         timestamp(startMinute * time.Minute.Milliseconds()),
		Accepted:          int64(a.Accepted),
		Delivered:         int64(a.Delivered),
		FailedAttempts:    int64(a.FailedAttempts),
		Dead:              int64(a.Dead),
		Backlog:           backlog,
		AttemptDuration:   percentiles(a.AttemptDurations),
		FirstAttemptDelay: percentiles(a.FirstAttemptDelays),
	}
}

func percentiles(h record.Histogram) *hookwheelv1.Percentiles {
	if len(h) == 0 {
		return nil
	}
	return &hookwheelv1.Percentiles{P50: durationpb.New(h.Quantile(0.5)), P95: durationpb.New(h.Quantile(0.95)), P99: durationpb.New(h.Quantile(0.99))}
}

// DeadLetterGroup shows dead letters with one cause, and the filter that selects them.
func (p Presenter) DeadLetterGroup(group *record.DeadGroup) *hookwheelv1.DeadLetterGroup {
	owner, cause := ids.FromBytes(group.Owner), record.CauseCode(group.Cause.Code)
	shown := &hookwheelv1.DeadLetterGroup{
		StatusReason: cause.Reason(),
		StatusCode:   cause.Status(),
		Count:        int64(group.Cause.Count),
		LastTime:     timestamp(group.Cause.LastMs),
		LastDelivery: ids.Delivery.Format(ids.FromBytes(group.Cause.LastDelivery)),
		LastError:    group.LastError,
		Filter:       &hookwheelv1.DeliveryFilter{Unresolved: true, JobsOnly: owner == p.Project, StatusReasons: []hookwheelv1.StatusReason{cause.Reason()}},
	}
	if cause.HasStatus() {
		shown.Filter.StatusCodes = []int32{cause.Status()}
	}
	if owner != p.Project {
		shown.Endpoint = ids.Endpoint.Format(owner)
		shown.Filter.Endpoints = []string{shown.Endpoint}
	}
	if endpoint := p.Table.Endpoint(owner); endpoint != nil {
		shown.EndpointName = endpoint.Name
	}
	return shown
}
