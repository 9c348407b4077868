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
	queries := map[uint16][]*record.StatsQuery{}
	for _, e := range endpoints {
		queries[e.Partition] = append(queries[e.Partition], &record.StatsQuery{Project: e.Project[:], Endpoint: e.ID[:]})
	}
	numbers := slices.Sorted(maps.Keys(queries))
	answers, err := client.AskEach[record.BatchStats](ctx, r.Partitions, numbers, func(number uint16) *record.Query {
		return &record.Query{Kind: &record.Query_BatchStats{BatchStats: &record.BatchStatsQuery{Queries: queries[number]}}}
	})
	if err != nil {
		return nil, err
	}
	reports := make([]*hookwheelv1.EndpointReport, len(endpoints))
	for i, e := range endpoints {
		answer := answers[slices.Index(numbers, e.Partition)]
		reports[i] = &hookwheelv1.EndpointReport{
			Endpoint: ids.Endpoint.Format(e.ID), Name: e.Name, Paused: e.Paused, Disabled: e.Disabled, Stats: present.EndpointStats(answer.Stats[0], e.Health),
		}
		answer.Stats = answer.Stats[1:]
	}
	return reports, nil
}

// Stats returns an endpoint's health, backlog and recent work.
func (r *Reader) Stats(ctx context.Context, endpoint *routing.Endpoint) (*hookwheelv1.EndpointStats, error) {
	query := &record.StatsQuery{Project: endpoint.Project[:], Endpoint: endpoint.ID[:]}
	stats, err := client.Ask[record.QueueStats](ctx, r.Partitions, endpoint.Partition, &record.Query{Kind: &record.Query_Stats{Stats: query}})
	if err != nil {
		return nil, err
	}
	return present.EndpointStats(stats, endpoint.Health), nil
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
