package node

import (
	"net/http"
	"regexp"
	"testing"
	"time"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

func TestCancelingAJobIsAuditedAndNeedsNoControlPlane(t *testing.T) {
	r := newRig(t)
	control := r.add("m", RoleControl)
	data := r.add("a", RoleData, control)
	r.start(control, data)
	control.settle(2)
	control.allowLoopback()
	post := func(path, body string) (answer string) {
		r.until(func() error {
			var status int
			status, answer = request(http.MethodPost, "http://"+data.DataAddr()+path, body)
			return unless(status/100 == 2, "%s got %d %s", path, status, answer)
		})
		return answer
	}
	submit := func() string {
		due := time.Now().Add(time.Hour).Format(time.RFC3339)
		return regexp.MustCompile(`job_\w+`).FindString(post("/v1/jobs", `{"url": "http://127.0.0.1:1/", "deliver_at": "`+due+`"}`))
	}
	audited, unaudited := submit(), submit()

	for range 2 { // The second call cancels nothing.
		r.wantText(post("/v1/jobs/"+audited+"/cancel", ""), "DELIVERY_STATUS_CANCELED")
	}
	log, err := hookwheelv1connect.NewAuditServiceClient(control.client()).ListAuditEntries(t.Context(),
		&hookwheelv1.ListAuditEntriesRequest{Filter: &hookwheelv1.AuditFilter{Actions: []string{"job.cancel"}}})
	r.must(err)
	if entries := log.AuditEntries; len(entries) != 1 || entries[0].Object != audited || entries[0].Actor != "admin" {
		t.Errorf("the audit log has %v", entries)
	}

	control.crash()
	r.wantText(post("/v1/jobs/"+unaudited+"/cancel", ""), "DELIVERY_STATUS_CANCELED")
	r.wantText(r.log.String(), "audit entry may be missing", "job="+unaudited)
}
