package catalog

import (
	"fmt"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func startOperation(s *Scope, requestID string) (ids.ID, error) {
	selection := &hookwheelv1.Replay_Filter{Filter: &hookwheelv1.DeliveryFilter{Unresolved: true}}
	operation, err := s.CreateOperation(&record.Operation{Settings: &hookwheelv1.Replay{Selection: selection}}, requestID)
	return parseID(ids.Replay, operation.GetSettings().GetId()), err
}

func closeNow(s *Scope, id ids.ID) error {
	return s.CloseOperation(id, func(closed *record.Operation) { closed.Settings.FinishTime = s.tx.timestamp() })
}

func runOperations(s *Scope, count int) error {
	for n := range count {
		id, err := startOperation(s, fmt.Sprint("request-", n))
		if err != nil {
			return err
		}
		if err := closeNow(s, id); err != nil {
			return err
		}
	}
	return nil
}

// wantOperations checks how many are stored, given that each has a request id.
func (f *fixture) wantOperations(want int) {
	f.t.Helper()
	must(f.t, f.View(func(tx *Tx) error {
		for _, prefix := range []string{"operation/", "request/", "requested/"} {
			count := 0
			for range tx.Scan(prefix) {
				count++
			}
			if count != want {
				return fmt.Errorf("%d keys start with %s, want %d", count, prefix, want)
			}
		}
		return nil
	}))
}

func TestANewOperationRemovesSomeExpiredOnes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	start := func(requestID string) (id ids.ID) {
		f.change(func(s *Scope) (err error) {
			id, err = startOperation(s, requestID)
			return err
		})
		return id
	}
	start("stays open")
	late := start("ends late")
	f.change(func(s *Scope) error { return runOperations(s, expiredAtOnce+5) })

	f.clock.Advance(routing.DefaultHistoryRetention)
	f.change(func(s *Scope) error { return closeNow(s, late) })
	start("first")
	f.wantOperations(3 + expiredAtOnce + 5)
	f.clock.Advance(time.Second)
	start("second")
	f.wantOperations(4 + 5)
	start("third")
	f.wantOperations(5)
	if repeated := start("ends late"); repeated != late {
		t.Error("the request id of an operation that has just ended is forgotten")
	}
}

func TestOperationsGoWithTheirProject(t *testing.T) {
	t.Parallel()
	f, actor := newFixture(t), Actor{Name: "tester"}
	f.change(func(s *Scope) error { return runOperations(s, 1) })
	must(t, f.Update(t.Context(), func(tx *Tx) error {
		s, err := tx.CreateProject(actor, &hookwheelv1.Project{Name: new("shop")})
		if err != nil {
			return err
		}
		if _, err := startOperation(s, "stays open"); err != nil {
			return err
		}
		return runOperations(s, expiredAtOnce+1)
	}))
	must(t, f.Update(t.Context(), func(tx *Tx) error {
		s, err := tx.Scope(actor, "shop")
		if err != nil {
			return err
		}
		return s.DeleteProject("")
	}))
	f.wantOperations(1)
}
