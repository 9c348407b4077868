package dashboard

import (
	"slices"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/diagnosis"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

type clusterView struct {
	*hookwheelv1.Cluster
	diagnosis.Report
	// Channels and Endpoints are some of the project's that depend on a stopped partition.
	Channels, Endpoints sample
}

// sample is the first few of some objects.
type sample struct {
	Refs []ref
	More bool
}

func (s *sample) add(name, href string) {
	const most = 10
	if s.More = len(s.Refs) == most; !s.More {
		s.Refs = append(s.Refs, ref{name, href})
	}
}

func clusterPage(v *visit) error {
	page, err := v.diagnose()
	if err == nil && len(page.Stopped) > 0 {
		err = v.findAffected(&page)
	}
	if err != nil {
		return err
	}
	return v.render("cluster", "Cluster", page)
}

func (v *visit) diagnose() (clusterView, error) {
	found, err := v.cluster.GetCluster(v.ctx, new(hookwheelv1.GetClusterRequest))
	if err != nil {
		return clusterView{}, err
	}
	return clusterView{Cluster: found.Cluster, Report: diagnosis.Of(found.Cluster)}, nil
}

func (v *visit) findAffected(page *clusterView) error {
	const examined = 1000
	var channels *hookwheelv1.ListChannelsResponse
	var endpoints *hookwheelv1.ListEndpointsResponse
	c := v.together()
	start(c, &channels, v.channels.ListChannels, &hookwheelv1.ListChannelsRequest{Project: v.project, PageSize: examined})
	start(c, &endpoints, v.endpoints.ListEndpoints, &hookwheelv1.ListEndpointsRequest{Project: v.project, PageSize: examined})
	if err := c.Wait(); err != nil {
		return err
	}
	spread := make(map[string]bool)
	for _, channel := range channels.Channels {
		if spread[channel.Id] = channel.GetSpread(); channel.GetSpread() || slices.Contains(page.Stopped, int32(channel.GetPartition())) {
			page.Channels.add(channel.GetName(), v.Base+"/channels/"+channel.Id)
		}
	}
	for _, endpoint := range endpoints.Endpoints {
		if slices.Contains(page.Stopped, int32(endpoint.GetPartition())) || slices.ContainsFunc(endpoint.Channels, func(id string) bool { return spread[id] }) {
			page.Endpoints.add(endpoint.GetName(), v.Base+"/endpoints/"+endpoint.Id)
		}
	}
	page.Channels.More = page.Channels.More || channels.NextPageToken != ""
	page.Endpoints.More = page.Endpoints.More || endpoints.NextPageToken != ""
	return nil
}

// outage is what stands in for a page whose data cannot be read now.
type outage struct {
	Cause string
	// Findings are for admins, who may see the cluster.
	Findings []diagnosis.Finding
}

func (v *visit) renderOutage(cause string) error {
	page := outage{Cause: cause}
	if v.May.Administer {
		if cluster, err := v.diagnose(); err == nil { // Without them, the page gives its general advice.
			page.Findings = cluster.Findings
		}
	}
	return v.render("outage", "Unavailable", page)
}
