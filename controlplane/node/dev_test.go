package node

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hookwheel/hookwheel/controlplane/dev"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	createEndpoint = "EndpointService/CreateEndpoint"
	getProject     = "ProjectService/GetProject"
)

func TestDevLeavesNoAccessBehind(t *testing.T) {
	r := newRig(t)
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	n := r.lone()
	n.config.Dev = true
	r.start(n)
	admin := n.as(testAdminKey)
	_, err := n.Dev().SetUpDemo(r.context(), receiver.URL)
	r.must(err)
	admin.send(http.MethodGet, n.Dev().SignInLink(), "", "")
	admin.ok("KeyService/GetKey", `{"id": %q}`, dev.KeyName)
	admin.publish("demo")
	admin.await("DeliveryService/ListDeliveries", `{}`, "deliveries.0.status", "DELIVERY_STATUS_SUCCEEDED")
	shown := admin.ok(getProject, `{}`)
	r.must(shown.has("project.egress", "", "project.dev_allows_loopback", "true"))
	admin.ok("ProjectService/UpdateProject", "%s", shown.body)
	admin.ok("ProjectService/CreateProject", `{"project": {"name": "other"}}`)
	admin.refused("invalid_argument: loopback", createEndpoint, `{"project": "other", "endpoint": {"name": "e", "url": %q}}`, receiver.URL)

	n.shutDown()
	n.config.Dev = false
	r.start(n)
	n.Dev().CleanUp(r.context())
	r.must(admin.ok(getProject, `{}`).has("project.egress", "", "project.dev_allows_loopback", ""))
	admin.refused("not_found", "KeyService/GetKey", `{"id": %q}`, dev.KeyName)
	admin.refused("invalid_argument: loopback", createEndpoint, `{"endpoint": {"name": "e", "url": %q}}`, receiver.URL)
	admin.publish("demo")
	admin.await("DeliveryService/ListDeliveries", `{}`, "deliveries.0.status_reason", "STATUS_REASON_EGRESS_DENIED")
}

func TestDevLeavesAUsersEndpointNamedDemoAlone(t *testing.T) {
	r := newRig(t)
	n := r.lone()
	n.config.Dev = true
	r.start(n)
	admin := n.as(testAdminKey)
	before := admin.ok(createEndpoint, `{"endpoint": {"name": "demo", "cli": {}}}`).at("endpoint.etag")
	for _, url := range []string{"http://127.0.0.1:1/first", "http://127.0.0.1:1/second"} {
		_, err := n.Dev().SetUpDemo(r.context(), url)
		r.must(err)
		r.must(admin.ok("EndpointService/GetEndpoint", `{"id": %q}`, "demo-dev").has("endpoint.url", url))
	}
	r.must(admin.ok("EndpointService/GetEndpoint", `{"id": "demo"}`).has("endpoint.etag", before))
}

func TestAnEgressPolicyThatDevStoredIsTakenBack(t *testing.T) {
	const ownPolicy = `{"project": {"egress": {"allow_http": true, "allow_networks": ["127.0.0.0/8"]}}}`
	for name, test := range map[string]struct {
		before, after func(admin *user)
		kept          bool
		logged        string
	}{
		"nothing needs it": {logged: "removed the egress policy"},
		"an endpoint needs it": {kept: true, logged: "an endpoint needs them", after: func(admin *user) {
			admin.ok(createEndpoint, `{"endpoint": {"name": "billing", "url": "http://127.0.0.1:1/hooks"}}`)
		}},
		"a pending job needs it": {kept: true, logged: "a pending job needs them", after: func(admin *user) {
			admin.data(http.MethodPost, "/v1/jobs", `{"url": "http://u:p@`+admin.DataAddr()+`/nothing", "retry": {"schedule": ["3600s"]}}`)
		}},
		"a job has ended": {logged: "removed the egress policy", after: func(admin *user) {
			admin.data(http.MethodPost, "/v1/jobs", `{"url": "http://`+admin.DataAddr()+`/healthz", "method": "GET"}`)
			admin.await("JobService/ListJobs", `{}`, "jobs.0.delivery.status", "DELIVERY_STATUS_SUCCEEDED")
		}},
		"an admin set one before": {kept: true, logged: "an admin had set", before: func(admin *user) { admin.ok("ProjectService/UpdateProject", ownPolicy) }},
		"an admin set one since":  {kept: true, after: func(admin *user) { admin.ok("ProjectService/UpdateProject", ownPolicy) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			n := r.lone()
			r.start(n)
			admin := n.as(testAdminKey)
			if test.before != nil {
				test.before(admin)
			}
			r.must(n.catalog.UpdateAs(r.context(), catalog.Actor{Name: dev.Actor}, catalog.DefaultProject, func(scope *catalog.Scope) error {
				policy := &hookwheelv1.EgressPolicy{AllowHttp: new(true), AllowNetworks: []string{"127.0.0.0/8", "::1/128"}}
				return scope.UpdateProject(catalog.Edit[*hookwheelv1.Project]{Set: &hookwheelv1.Project{Egress: policy}})
			}))
			_, err := n.Dev().SetUpDemo(r.context(), "http://127.0.0.1:1/demo")
			r.must(err)
			if test.after != nil {
				test.after(admin)
			}
			n.Dev().CleanUp(r.context())
			r.untilLogged(test.logged)
			if got := admin.ok(getProject, `{}`); (got.at("project.egress") != "") != test.kept {
				t.Errorf("kept should be %v: %s", test.kept, got.body)
			}
		})
	}
}
