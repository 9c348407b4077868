package node

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// bearer adds an API key to each request.
type bearer struct {
	key  string
	next http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+b.key)
	return b.next.RoundTrip(request)
}

func clientWith(key string) *http.Client {
	return &http.Client{Transport: bearer{key, &http.Transport{DisableKeepAlives: true}}, Timeout: deadline}
}

func (n *testNode) client() *connect.Client {
	return connect.NewClient(connecthttp.NewTransport(clientWith(testAdminKey), "http://"+n.ControlAddr()))
}

func (n *testNode) clusterAPI() hookwheelv1connect.ClusterServiceClient {
	return hookwheelv1connect.NewClusterServiceClient(n.client())
}

func (n *testNode) status(verify bool) *hookwheelv1.Cluster {
	n.rig.t.Helper()
	response, err := n.clusterAPI().GetCluster(n.rig.t.Context(), &hookwheelv1.GetClusterRequest{Verify: verify})
	n.rig.must(err)
	return response.Cluster
}

// settle waits for a cluster of so many nodes to come to rest.
func (n *testNode) settle(nodes int) (status *hookwheelv1.Cluster) {
	n.rig.t.Helper()
	n.rig.until(func() error {
		status = n.status(false)
		return unless(status.Settled && len(status.Nodes) == nodes, "not a settled cluster of %d: %v", nodes, status)
	})
	return status
}

func groupsOf(status *hookwheelv1.Cluster) []*hookwheelv1.ReplicaGroup {
	return append([]*hookwheelv1.ReplicaGroup{status.Catalog}, status.Partitions...)
}

// votersOf returns the voters' names, joined.
func votersOf(group *hookwheelv1.ReplicaGroup) (names string) {
	for _, replica := range group.Replicas {
		if replica.Voter {
			names += replica.Node
		}
	}
	return names
}

func (r *rig) wantVoters(groups []*hookwheelv1.ReplicaGroup, names string) {
	r.t.Helper()
	for _, group := range groups {
		if got := votersOf(group); got != names {
			r.t.Fatalf("the voters are %q, want %q: %v", got, names, group)
		}
	}
}

func nodeNamed(status *hookwheelv1.Cluster, name string) *hookwheelv1.Node {
	return status.Nodes[slices.IndexFunc(status.Nodes, func(node *hookwheelv1.Node) bool { return node.Name == name })]
}

func (n *testNode) wantEqualReplicas() {
	n.rig.t.Helper()
	n.rig.until(func() error {
		for _, group := range groupsOf(n.status(true)) {
			for _, replica := range group.Replicas {
				if replica.Hash == "" {
					return fmt.Errorf("no hash: %v", group)
				}
			}
			if slices.ContainsFunc(group.Replicas, func(r *hookwheelv1.Replica) bool { return r.Hash != group.Replicas[0].Hash }) {
				n.rig.t.Fatalf("the replicas differ: %v", group)
			}
		}
		return nil
	})
}

func (n *testNode) allowLoopback() {
	n.rig.t.Helper()
	n.as(testAdminKey).ok("ProjectService/UpdateProject", `{"project": {"egress": {"allow_http": true, "allow_networks": ["127.0.0.0/8", "::1/128"]}}}`)
}

func (n *testNode) createChannel(name string, partition uint32) *hookwheelv1.Channel {
	n.rig.t.Helper()
	request := &hookwheelv1.CreateChannelRequest{Channel: &hookwheelv1.Channel{Name: &name, Partition: &partition}}
	response, err := hookwheelv1connect.NewChannelServiceClient(n.client()).CreateChannel(n.rig.t.Context(), request)
	n.rig.must(err)
	return response.Channel
}

func (n *testNode) createEndpoint(name, url string, partition uint32, channels ...string) error {
	endpoint := &hookwheelv1.Endpoint{Name: &name, Channels: channels, Partition: &partition, Destination: &hookwheelv1.Endpoint_Url{Url: url}}
	_, err := hookwheelv1connect.NewEndpointServiceClient(n.client()).CreateEndpoint(n.rig.t.Context(), &hookwheelv1.CreateEndpointRequest{Endpoint: endpoint})
	return err
}

func request(method, url, body string) (status int, answer string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := clientWith(testAdminKey).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// traffic is a channel on each partition, each with an endpoint on the next one,
// so that every event is replicated, handed off, and replicated again.
type traffic struct {
	rig   *rig
	paths []string

	mu       sync.Mutex
	sent     int
	accepted []string
	arrivals map[string]int
}

func (n *testNode) newTraffic() *traffic {
	n.rig.t.Helper()
	tr := &traffic{rig: n.rig, arrivals: map[string]int{}}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.arrivals[string(body)]++
	}))
	n.rig.t.Cleanup(receiver.Close)
	n.allowLoopback()
	partitions := uint32(n.table.Partitions())
	for partition := range partitions {
		name := fmt.Sprintf("p%d-of-%d", partition, partitions)
		_, token, _ := strings.Cut(n.createChannel(name, partition).IngestUrl, "/in/")
		tr.paths = append(tr.paths, "/in/"+token)
		n.rig.must(n.createEndpoint(name, receiver.URL, (partition+1)%partitions, name))
	}
	return tr
}

// offer posts one event to each channel, and returns the first refusal.
func (tr *traffic) offer(dataAddr string) error {
	for _, path := range tr.paths {
		tr.mu.Lock()
		tr.sent++
		body := fmt.Sprint("event ", tr.sent)
		tr.mu.Unlock()
		if status, answer := request(http.MethodPost, "http://"+dataAddr+path, body); status != http.StatusOK {
			return fmt.Errorf("%s got %d: %s", body, status, answer)
		}
		tr.mu.Lock()
		tr.accepted = append(tr.accepted, body)
		tr.mu.Unlock()
	}
	return nil
}

// flows checks that each node takes events, and that all so far have arrived.
func (tr *traffic) flows(through ...*testNode) {
	tr.rig.t.Helper()
	for _, n := range through {
		tr.rig.until(func() error { return tr.offer(n.DataAddr()) })
	}
	tr.rig.until(func() error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, body := range tr.accepted {
			if tr.arrivals[body] == 0 {
				return fmt.Errorf("%s was acknowledged and has not arrived", body)
			}
		}
		return nil
	})
}
