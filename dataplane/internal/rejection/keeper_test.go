package rejection

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/provider"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/dataplane/signature"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// fixture is a running keeper, for use in a synctest bubble.
type fixture struct {
	keeper *Keeper

	mu        sync.Mutex
	committed []*record.Rejection
}

func start(t *testing.T) *fixture {
	f, table := new(fixture), routing.NewTable()
	project := routing.ProjectSource{
		ID: ids.ID{1}, Message: &hookwheelv1.Project{Name: new("default")},
		Secrets: []routing.Secret{{Text: signature.GenerateSecret()}}, JobPartitions: []uint16{0},
	}
	if err := table.Apply(routing.Update{Index: 1, Partitions: 1, Projects: []routing.ProjectSource{project}}); err != nil {
		t.Fatal(err)
	}
	f.keeper = NewKeeper(table, clock.System{}, new(ids.Generator), func(r *record.Rejection) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.committed = append(f.committed, r)
		return nil
	}, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	go f.keeper.Run(ctx)
	return f
}

func (f *fixture) reject(channel byte, query string, body []byte, failure provider.Failure) {
	request := &provider.Request{Query: []byte(query), Body: body, Arrival: time.Now()}
	f.keeper.Keep(&routing.Channel{ID: ids.ID{channel}, Project: ids.ID{1}}, request, &failure)
}

func (f *fixture) queries() (queries []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.committed {
		queries = append(queries, string(r.Request.Query))
	}
	return queries
}

func TestFloodIsPacedAndLosesOnlyItsOwnOldest(t *testing.T) {
	for _, c := range []struct{ requests, bodyBytes, perSecond, queued int }{
		{3 * maxQueued, 10, perSecond, maxQueued},
		{60, maxBodyBytes, bytesPerSecond / maxBodyBytes, maxQueuedBytes / maxBodyBytes},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, body := start(t), make([]byte, c.bodyBytes)
			for n := range c.requests {
				go f.reject(2, fmt.Sprint(n), body, provider.Failure{})
				synctest.Wait()
			}
			go f.reject(3, "quiet", nil, provider.Failure{})
			time.Sleep(time.Second)
			if got := f.queries(); len(got) > c.perSecond+2 || !slices.Contains(got, "quiet") {
				t.Errorf("in a second it wrote %q, want about %d with the quiet channel's", got, c.perSecond)
			}
			time.Sleep(time.Minute)
			if got := f.queries(); len(got) > c.queued+2 || got[len(got)-1] != fmt.Sprint(c.requests-1) {
				t.Errorf("it wrote %d that end in %s, want the newest %d", len(got), got[len(got)-1], c.queued)
			}
		})
	}
}

func TestLoneRejectionIsCommittedBeforeItIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		f.reject(2, "a=1", nil, provider.Failure{})
		f.reject(2, "hub.verify_token=secret", nil, provider.Failure{InHandshake: true})
		if got := f.queries(); !slices.Equal(got, []string{"a=1", ""}) {
			t.Errorf("it wrote %q, want both and no handshake's query", got)
		}
	})
}
