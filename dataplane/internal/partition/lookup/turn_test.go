package lookup

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

var loud, quiet = ids.ID{1}, ids.ID{2}

// history returns a store in which each project has 1000 events, which have all expired.
func history(t *testing.T) partition.Reader {
	store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), DisableWAL: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	for _, project := range []ids.ID{loud, quiet} {
		for n := range 1000 {
			encoded, _ := (&record.Event{Type: "old"}).MarshalVT()
			if err := store.Set(keys.With(keys.Events(nil, project), ids.ID{1, byte(n >> 8), byte(n)}), encoded, pebble.NoSync); err != nil {
				t.Fatal(err)
			}
		}
	}
	return partition.Reader{Store: store}
}

// busyService returns a service whose only worker is taken until the work is ended.
func busyService(t *testing.T) (*Service, fair.Work) {
	scans := NewScans()
	scans.workers = fair.NewWorkers(1)
	work, err := scans.workers.Begin(t.Context(), sched.Owner{Project: loud})
	if err != nil {
		t.Fatal(err)
	}
	return &Service{Table: routing.NewTable(), Clock: clock.System{}, Scans: scans}, work
}

func search(ctx context.Context, s *Service, store partition.Reader, project ids.ID, named ...[]byte) (*record.Page, error) {
	query := &record.EventQuery{Selection: &record.EventSelection{Project: project[:], Ids: named}, Scan: &record.Scan{Records: PageRecords, Bytes: PageBytes}, Limit: 50}
	request, _ := (&record.Query{Kind: &record.Query_Events{Events: query}}).MarshalVT()
	encoded, err := s.View(0, store).Answer(ctx, request)
	page := new(record.Page)
	return page, errors.Join(err, page.UnmarshalVT(encoded))
}

func TestFloodOfScansIsRefusedAndHoldsUpNoOtherRead(t *testing.T) {
	store := history(t)
	synctest.Test(t, func(t *testing.T) {
		s, work := busyService(t)
		flood, stop := context.WithCancel(t.Context())
		for range mostScans {
			go func() { _, _ = search(flood, s, store, loud) }()
		}
		synctest.Wait()
		if _, err := search(t.Context(), s, store, loud); !errors.Is(err, errTooManyScans) {
			t.Errorf("one more scan of the loud project: %v", err)
		}
		if _, err := search(t.Context(), s, store, loud, ids.ID{1}.Bytes()); err != nil {
			t.Errorf("a point read: %v", err)
		}
		if status := s.Scans.Status(); status.Loudest.Project != loud || status.Refused == 0 || status.Waiting == 0 {
			t.Errorf("status is %+v", status)
		}

		answered := make(chan error)
		go func() {
			_, err := search(t.Context(), s, store, quiet)
			answered <- err
		}()
		synctest.Wait()
		if _, begun := s.Scans.begun.Compare(sched.Owner{Project: loud}, sched.Owner{Project: quiet}); begun != 1 {
			t.Error("the quiet project's scan waits behind the flood")
		}
		stop()
		work.End()
		if err := <-answered; err != nil {
			t.Error(err)
		}
		synctest.Wait()
		if used := s.Scans.admitted.Status().Used + s.Scans.begun.Status().Used + s.Scans.Status().Used; used != 0 {
			t.Errorf("%d permits were not released", used)
		}
	})
}

func TestScanThatWaitedLongReturnsAShortPage(t *testing.T) {
	store := history(t)
	synctest.Test(t, func(t *testing.T) {
		s, work := busyService(t)
		time.AfterFunc(shortPageAfter, work.End)
		if page, err := search(t.Context(), s, store, loud); err != nil || len(page.Last) == 0 {
			t.Errorf("after a long wait: page %v, error %v; want one to continue from", page, err)
		}
		if page, err := search(t.Context(), s, store, loud); err != nil || len(page.Last) != 0 {
			t.Errorf("without a wait: page %v, error %v; want the whole history", page, err)
		}
	})
}

func TestCountOfAReplayIsNotCutShortByAWait(t *testing.T) {
	const deliveries = 200
	store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), DisableWAL: true})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	replay := ids.ID{3}
	for n := range deliveries {
		encoded, _ := (&record.Delivery{Replay: replay[:], Status: skipped, HistoryDeadlineMs: 1 << 60}).MarshalVT()
		id := ids.ID{1, byte(n)}
		if err := errors.Join(store.Set(keys.With(keys.Deliveries(nil, loud), id), encoded, pebble.NoSync),
			store.Set(keys.With(keys.Replayed(nil, loud, replay), id), nil, pebble.NoSync)); err != nil {
			t.Fatal(err)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		s, work := busyService(t)
		time.AfterFunc(shortPageAfter, work.End)
		request, _ := (&record.Query{Kind: &record.Query_Count{Count: &record.DeliveryQuery{
			Selection: &record.DeliverySelection{Project: loud[:], Replays: [][]byte{replay[:]}}, Scan: &record.Scan{Records: PageRecords, Bytes: PageBytes},
		}}}).MarshalVT()
		encoded, err := s.View(0, partition.Reader{Store: store}).Answer(t.Context(), request)
		var count record.Count
		if err := errors.Join(err, count.UnmarshalVT(encoded)); err != nil || count.Count != deliveries || !count.Exact {
			t.Errorf("counted %v, with error %v", &count, err)
		}
	})
}
