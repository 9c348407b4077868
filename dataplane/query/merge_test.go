package query

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/lookup"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

// listHost answers queries for events from a list of ids for each partition, oldest first.
type listHost struct {
	client.Host
	lists [][]ids.ID
	read  atomic.Int64
}

func (h *listHost) Query(_ context.Context, group raftlog.GroupID, request []byte) ([]byte, error) {
	var query record.Query
	if err := query.UnmarshalVT(request); err != nil {
		return nil, err
	}
	var page record.Page
	span := lookup.SpanOf(query.GetEvents().Selection.Range)
	for _, id := range slices.Backward(h.lists[group-partition.GroupOf(0)]) {
		if len(page.Items) == int(query.GetEvents().Limit) {
			page.Last = page.Items[len(page.Items)-1].Id
			break
		}
		if span.Contains(id) {
			page.Items = append(page.Items, &record.Item{Id: id.Bytes()})
		}
	}
	h.read.Add(int64(len(page.Items)))
	return page.MarshalVT()
}

func TestAPageOfManyPartitionsIsWholeAndReadsLittle(t *testing.T) {
	const partitions, size, events = 256, 100, 60_000
	for _, run := range []int{1, 7, 40, 230} { // So many events in a row are in one partition.
		random := rand.New(rand.NewPCG(uint64(run), 0))
		host, table := &listHost{lists: make([][]ids.ID, partitions)}, routing.NewTable()
		if err := table.Apply(routing.Update{Partitions: partitions}); err != nil {
			t.Fatal(err)
		}
		var generator ids.Generator
		var all []ids.ID
		for len(all) < events {
			number := uint16(random.IntN(partitions))
			for range run {
				id := generator.New(time.UnixMilli(1_800_000_000_000), number)
				all, host.lists[number] = append(all, id), append(host.lists[number], id)
			}
		}
		slices.Reverse(all)
		reader := &Reader{Partitions: &client.Client{Host: host, Table: table}, Table: table, Clock: clock.System{}}
		var paging Paging
		for want := range slices.Chunk(all[:5*size], size) {
			host.read.Store(0)
			page, err := reader.events(t.Context(), &record.EventSelection{Range: paging.narrow(nil)}, size)
			if err != nil || !slices.EqualFunc(page.Items, want, func(item *record.Item, id ids.ID) bool { return bytes.Equal(item.Id, id[:]) }) {
				t.Fatalf("runs of %d: a page has %d items, not the next %d: %v", run, len(page.Items), size, err)
			}
			if read := host.read.Load(); read > 25*size {
				t.Errorf("runs of %d: a page read %d events", run, read)
			}
			paging.Before = page.Next
		}
	}
}
