package query

import (
	"context"
	"maps"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/lookup"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/present"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Reports returns the figures of some endpoints, in order, with one query per partition.
func (r *Reader) Reports(ctx context.Context, endpoints []*routing.Endpoint) ([]*hookwheelv1.EndpointReport, error) {
	queries, askedFor := map[uint16][]*record.StatsQuery{}, map[uint16][]int{}
	for i, e := range endpoints {
		query := &record.StatsQuery{Project: e.Project[:], Endpoint: e.ID[:]}
		for _, number := range r.Partitions.ForEndpoint(e) {
			queries[number], askedFor[number] = append(queries[number], query), append(askedFor[number], i)
		}
	}
	numbers := slices.Sorted(maps.Keys(queries))
	answers, err := client.AskEach[record.BatchStats](ctx, r.Partitions, numbers, func(number uint16) *record.Query {
		return &record.Query{Kind: &record.Query_BatchStats{BatchStats: &record.BatchStatsQuery{Queries: queries[number]}}}
	})
	if err != nil {
		return nil, err
	}
	parts := make([][]*record.QueueStats, len(endpoints))
	for n, answer := range answers {
		for k, i := range askedFor[numbers[n]] {
			parts[i] = append(parts[i], answer.Stats[k])
		}
	}
	reports := make([]*hookwheelv1.EndpointReport, len(endpoints))
	for i, e := range endpoints {
		reports[i] = &hookwheelv1.EndpointReport{
			Endpoint: ids.Endpoint.Format(e.ID), Name: e.Name, Paused: e.Paused, Disabled: e.Disabled, Stats: present.EndpointStats(joinStats(parts[i]), e.Health),
		}
	}
	return reports, nil
}

// Stats returns an endpoint's health, backlog and recent work.
func (r *Reader) Stats(ctx context.Context, endpoint *routing.Endpoint) (*hookwheelv1.EndpointStats, error) {
	query := &record.StatsQuery{Project: endpoint.Project[:], Endpoint: endpoint.ID[:]}
	parts, err := client.AskAll[record.QueueStats](ctx, r.Partitions, r.Partitions.ForEndpoint(endpoint), &record.Query{Kind: &record.Query_Stats{Stats: query}})
	if err != nil {
		return nil, err
	}
	return present.EndpointStats(joinStats(parts), endpoint.Health), nil
}

// joinStats adds up the parts that partitions have of one endpoint.
func joinStats(parts []*record.QueueStats) *record.QueueStats {
	if len(parts) == 1 {
		return parts[0]
	}
	sum, queues, minutes := new(record.QueueStats), make([]*record.Queue, len(parts)), 0
	for i, part := range parts {
		queues[i] = &record.Queue{Pending: part.Pending, Dead: part.Dead, Unresolved: part.Unresolved, Streak: part.Streak, LastSuccessMs: part.LastSuccessMs}
		sum.InFlight += part.InFlight
		if len(sum.OldestPending) == 0 || part.OldestPendingAgeMs > sum.OldestPendingAgeMs {
			sum.OldestPending = part.OldestPending
		}
		sum.OldestPendingAgeMs = max(sum.OldestPendingAgeMs, part.OldestPendingAgeMs)
		sum.FirstMinute, minutes = max(sum.FirstMinute, part.FirstMinute), max(minutes, len(part.Minutes))
	}
	queue := record.JoinQueues(queues)
	sum.Pending, sum.Dead, sum.Unresolved, sum.Streak, sum.LastSuccessMs = queue.Pending, queue.Dead, queue.Unresolved, queue.Streak, queue.LastSuccessMs
	for n := range minutes {
		total := new(record.Minute)
		for _, part := range parts {
			// The minute may have turned between two answers.
			if at := n + int(sum.FirstMinute-part.FirstMinute); at < len(part.Minutes) {
				total.Succeeded += part.Minutes[at].Succeeded
				total.Failed += part.Minutes[at].Failed
				total.DurationUs += part.Minutes[at].DurationUs
			}
		}
		sum.Minutes = append(sum.Minutes, total)
	}
	return sum
}

// Troubled returns the worst of a project's endpoints that need attention.
func (r *Reader) Troubled(ctx context.Context, project ids.ID, limit int) (*hookwheelv1.ListTroubledEndpointsResponse, error) {
	answers, err := client.AskAll[record.Troubles](ctx, r.Partitions, r.Partitions.All(), &record.Query{Kind: &record.Query_Troubles{Troubles: &record.RankingQuery{Project: project[:], Limit: uint32(limit)}}})
	if err != nil {
		return nil, err
	}
	response := new(hookwheelv1.ListTroubledEndpointsResponse)
	var worst []*record.Trouble
	for _, answer := range answers {
		response.Total += int64(answer.Total)
		worst = append(worst, answer.Worst...)
	}
	spread := joinTroubles(answers)
	response.Total, worst = response.Total+int64(len(spread)), append(worst, spread...)
	slices.SortFunc(worst, lookup.WorseFirst)
	var endpoints []*routing.Endpoint
	for _, trouble := range worst[:min(len(worst), limit)] {
		if endpoint := r.Table.Endpoint(ids.FromBytes(trouble.Endpoint)); endpoint != nil {
			endpoints = append(endpoints, endpoint)
		}
	}
	response.Endpoints, err = r.Reports(ctx, endpoints)
	return response, err
}

// joinTroubles adds up the parts of the endpoints that spread channels feed, and returns those that need attention.
func joinTroubles(answers []*record.Troubles) []*record.Trouble {
	sums := map[ids.ID]*record.Trouble{}
	for _, answer := range answers {
		for _, part := range answer.Parts {
			id := ids.FromBytes(part.Endpoint)
			if other := sums[id]; other != nil {
				part.Health, part.Pending, part.Unresolved = max(part.Health, other.Health), part.Pending+other.Pending, part.Unresolved+other.Unresolved
			}
			sums[id] = part
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(sums)), func(t *record.Trouble) bool { return !lookup.IsTroubled(t) })
}

// DeadLetterGroups returns the largest groups of a project's unresolved dead letters. If endpoint
// is not zero, it looks only at that endpoint's.
func (r *Reader) DeadLetterGroups(ctx context.Context, project, endpoint ids.ID, limit int) (*hookwheelv1.ListDeadLetterGroupsResponse, error) {
	query := &record.RankingQuery{Project: project[:], Endpoint: endpoint.Bytes(), Limit: uint32(limit)}
	answers, err := client.AskAll[record.DeadGroups](ctx, r.Partitions, r.Partitions.All(), &record.Query{Kind: &record.Query_DeadGroups{DeadGroups: query}})
	if err != nil {
		return nil, err
	}
	response, groups := new(hookwheelv1.ListDeadLetterGroupsResponse), deadGroups{}
	for _, answer := range answers {
		response.Total += int64(answer.Total)
		for _, group := range answer.Largest {
			groups.add(group)
		}
	}
	for _, group := range slices.SortedFunc(maps.Values(groups), lookup.LargerFirst)[:min(len(groups), limit)] {
		response.Groups = append(response.Groups, r.presenter(project).DeadLetterGroup(group))
	}
	return response, nil
}

// deadGroups joins the parts of groups that lie in several partitions.
type deadGroups map[partition.Death]*record.DeadGroup

func (groups deadGroups) add(part *record.DeadGroup) {
	key := partition.Death{Owner: ids.FromBytes(part.Owner), Cause: record.CauseCode(part.Cause.Code)}
	if other := groups[key]; other != nil {
		if other.Cause.LastMs > part.Cause.LastMs {
			part, other = other, part
		}
		part.Cause.Count += other.Cause.Count
	}
	groups[key] = part
}
