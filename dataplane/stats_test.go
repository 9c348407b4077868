package dataplane

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (r *rig) awaitActivity(accepted, delivered int64) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(accepted, " accepted and ", delivered, " delivered"), func() bool {
		response, err := r.plane.History.Activity(r.t.Context(), r.project.ID, new(hookwheelv1.GetActivityRequest))
		return err == nil && response.Total.Accepted == accepted && response.Total.Delivered == delivered && response.Total.Backlog == 0
	})
}

func (r *rig) awaitDeadGroups(counts ...int64) (groups []*hookwheelv1.DeadLetterGroup) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint("groups of ", counts, " dead letters"), func() bool {
		response, err := r.plane.History.DeadLetterGroups(r.t.Context(), r.project.ID, ids.ID{}, 10)
		groups = response.GetGroups()
		return err == nil && slices.EqualFunc(groups, counts, func(group *hookwheelv1.DeadLetterGroup, count int64) bool { return group.Count == count })
	})
	return groups
}

func TestActivityOutlivesLeadersAndPowerCuts(t *testing.T) {
	t.Parallel()
	r := newClusterRig(t, 3)
	r.endpoint(newReceiver(t, 200), &hookwheelv1.Endpoint{Partition: new(uint32(1))})
	r.publishMany(5)
	r.awaitActivity(5, 5)
	r.handOver(0)
	r.handOver(1)
	r.awaitLeaders()
	r.publishMany(2)
	r.awaitActivity(7, 7)
	for node := range r.planes {
		r.cutPower(node)
	}
	r.publishMany(1)
	r.awaitActivity(8, 8)
}

func TestDeadLetterGroupsShrinkWithReplaysAndRetention(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.editProject(func(p *hookwheelv1.Project) {
		p.PayloadRetention, p.HistoryRetention = durationpb.New(time.Hour), durationpb.New(time.Hour)
	})
	to := newReceiver(t, 500)
	r.endpoint(to, &hookwheelv1.Endpoint{Retry: &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(1))}})
	r.publishMany(3)
	r.awaitDeadGroups(3)
	to.answerWith(404)
	r.publishMany(1)
	groups := r.awaitDeadGroups(3, 1)
	if got := groups[0]; got.StatusCode != http.StatusInternalServerError || got.LastError == "" || got.EndpointName != "endpoint-0" || groups[1].StatusCode != http.StatusNotFound {
		t.Fatalf("the groups are %v", groups)
	}

	to.answerWith(200)
	r.clock.Advance(time.Second)
	r.replay(replayOf(groups[0].Filter))
	r.awaitDeadGroups(1)
	r.awaitCount(withStatus(succeeded, new(deliveryFilter)), 3)

	stored := keys.ActivityOn(nil, record.Day(r.clock.Now().UnixMilli()))
	r.clock.Advance(7 * 24 * time.Hour)
	r.awaitDeadGroups()
	if r.keysUnder(stored) == 0 {
		t.Error("activity went while it could still be asked for")
	}
	r.clock.Advance(2 * 24 * time.Hour)
	eventually(t, "old activity to be deleted", func() bool { return r.keysUnder(stored) == 0 })
}
