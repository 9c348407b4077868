package history

import (
	"context"
	"maps"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Reports returns the figures of some endpoints, in order, with one query per partition.
func (c *Client) Reports(ctx context.Context, endpoints []*routing.Endpoint) ([]*hookwheelv1.EndpointReport, error) {
	queries := map[uint16][]*record.StatsQuery{}
	for _, e := range endpoints {
		queries[e.Partition] = append(queries[e.Partition], &record.StatsQuery{Project: e.Project[:], Endpoint: e.ID[:]})
	}
	numbers := slices.Sorted(maps.Keys(queries))
	answers, err := askAll[record.BatchStats](ctx, c, numbers, func(number uint16) *record.Query {
		return &record.Query{Kind: &record.Query_BatchStats{BatchStats: &record.BatchStatsQuery{Queries: queries[number]}}}
	})
	if err != nil {
		return nil, err
	}
	reports := make([]*hookwheelv1.EndpointReport, len(endpoints))
	for i, e := range endpoints {
		answer := answers[slices.Index(numbers, e.Partition)]
		reports[i] = &hookwheelv1.EndpointReport{
			Endpoint: ids.Endpoint.Format(e.ID), Name: e.Name, Paused: e.Paused, Disabled: e.Disabled, Stats: showStats(answer.Stats[0], e.Health),
		}
		answer.Stats = answer.Stats[1:]
	}
	return reports, nil
}

// Stats returns an endpoint's health, backlog and recent work.
func (c *Client) Stats(ctx context.Context, endpoint *routing.Endpoint) (*hookwheelv1.EndpointStats, error) {
	query := &record.StatsQuery{Project: endpoint.Project[:], Endpoint: endpoint.ID[:]}
	stats, err := askOne[record.QueueStats](ctx, c, endpoint.Partition, &record.Query{Kind: &record.Query_Stats{Stats: query}})
	if err != nil {
		return nil, err
	}
	return showStats(stats, endpoint.Health), nil
}

// Troubled returns the worst of a project's endpoints that need attention.
func (c *Client) Troubled(ctx context.Context, project ids.ID, limit int) (*hookwheelv1.ListTroubledEndpointsResponse, error) {
	answers, err := askAll[record.Troubles](ctx, c, c.allPartitions(), func(uint16) *record.Query {
		return &record.Query{Kind: &record.Query_Troubles{Troubles: &record.RankingQuery{Project: project[:], Limit: uint32(limit)}}}
	})
	if err != nil {
		return nil, err
	}
	response, worst := new(hookwheelv1.ListTroubledEndpointsResponse), ranking[*record.Trouble]{limit: limit, compare: worseFirst}
	for _, answer := range answers {
		response.Total += int64(answer.Total)
		for _, trouble := range answer.Worst {
			worst.offer(trouble)
		}
	}
	var endpoints []*routing.Endpoint
	for _, trouble := range worst.items {
		if endpoint := c.Table.Endpoint(ids.FromBytes(trouble.Endpoint)); endpoint != nil {
			endpoints = append(endpoints, endpoint)
		}
	}
	response.Endpoints, err = c.Reports(ctx, endpoints)
	return response, err
}

// DeadLetterGroups returns the largest groups of a project's unresolved dead
// letters, or unless endpoint is zero of that endpoint's.
func (c *Client) DeadLetterGroups(ctx context.Context, project, endpoint ids.ID, limit int) (*hookwheelv1.ListDeadLetterGroupsResponse, error) {
	query := &record.RankingQuery{Project: project[:], Endpoint: endpoint.Bytes(), Limit: uint32(limit)}
	answers, err := askAll[record.DeadGroups](ctx, c, c.allPartitions(), func(uint16) *record.Query {
		return &record.Query{Kind: &record.Query_DeadGroups{DeadGroups: query}}
	})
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
	for _, group := range slices.SortedFunc(maps.Values(groups), largerFirst)[:min(len(groups), limit)] {
		response.Groups = append(response.Groups, c.showDeadGroup(project, group))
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

func (c *Client) showDeadGroup(project ids.ID, group *record.DeadGroup) *hookwheelv1.DeadLetterGroup {
	owner, cause := ids.FromBytes(group.Owner), record.CauseCode(group.Cause.Code)
	shown := &hookwheelv1.DeadLetterGroup{
		StatusReason: cause.Reason(),
		StatusCode:   cause.Status(),
		Count:        int64(group.Cause.Count),
		LastTime:     timestamp(group.Cause.LastMs),
		LastDelivery: ids.Delivery.Format(ids.FromBytes(group.Cause.LastDelivery)),
		LastError:    group.LastError,
		Filter:       &hookwheelv1.DeliveryFilter{Unresolved: true, JobsOnly: owner == project, StatusReasons: []hookwheelv1.StatusReason{cause.Reason()}},
	}
	if cause.HasStatus() {
		shown.Filter.StatusCodes = []int32{cause.Status()}
	}
	if owner != project {
		shown.Endpoint = ids.Endpoint.Format(owner)
		shown.Filter.Endpoints = []string{shown.Endpoint}
	}
	if endpoint := c.Table.Endpoint(owner); endpoint != nil {
		shown.EndpointName = endpoint.Name
	}
	return shown
}
