package dashboard

import (
	"cmp"
	"net/url"
	"strconv"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const shownGroups = 10

type deadLetters struct {
	Groups *hookwheelv1.ListDeadLetterGroupsResponse
	List   *hookwheelv1.ListDeliveriesResponse
	Count  *hookwheelv1.CountDeliveriesResponse
}

func deadLettersPage(v *visit) error {
	p := v.parameters()
	filter := p.deliveryFilter()
	filter.Unresolved = true
	var page deadLetters
	c := v.together()
	if p.err == nil {
		start(c, &page.List, v.deliveries.ListDeliveries, &hookwheelv1.ListDeliveriesRequest{Project: v.project, Filter: filter, PageSize: pageSize, PageToken: v.Typed("page")})
	}
	// These filters have no stored counter and need a scan, so only the replay form counts them.
	scanned := len(filter.EventTypes)+len(filter.Channels)+len(filter.Replays) > 0 || filter.Since != nil || filter.Until != nil
	if p.err == nil && !scanned {
		start(c, &page.Count, v.deliveries.CountDeliveries, &hookwheelv1.CountDeliveriesRequest{Project: v.project, Filter: filter})
	}
	if p.err == nil && v.May.ReadProject {
		start(c, &page.Groups, v.stats.ListDeadLetterGroups, &hookwheelv1.ListDeadLetterGroupsRequest{Project: v.project, Endpoint: v.Typed("endpoint"), Limit: shownGroups})
	}
	return v.listed("dead-letters", "Dead letters", page, cmp.Or(c.Wait(), p.err))
}

// GroupLink returns the address of one of the project's pages, filtered to a group.
func (v *visit) GroupLink(page string, group *hookwheelv1.DeadLetterGroup) string {
	query := url.Values{
		"endpoint": {cmp.Or(group.EndpointName, group.Endpoint)},
		"cause":    {words.SlugOf(group.StatusReason)},
		"code":     {strconv.Itoa(int(group.StatusCode))},
	}
	if group.Endpoint == "" {
		query.Set("jobs", "1")
	}
	return address(v.Base+page, query)
}
