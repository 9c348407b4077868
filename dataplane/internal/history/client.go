package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

var (
	// ErrNotFound is the answer for what never existed, is past its history
	// deadline, or is outside the scope.
	ErrNotFound = event.ErrNotFound
	// ErrUnavailable means that a partition gave no answer. No call goes on without it.
	ErrUnavailable = errors.New("history is unavailable")
)

const (
	// What one partition examines for one page.
	scanRecords = 10_000
	scanBytes   = 8 << 20
	// countPages is how many pages' worth it examines for a count.
	countPages = 5

	// holdLimit is how long a query waits out an election.
	holdLimit = 5 * time.Second
	// payloadLimit leaves time for the largest body to cross a slow network.
	payloadLimit = 30 * time.Second
	// partitionsAtOnce bounds the queries that one call has under way.
	partitionsAtOnce = 16
)

// Host reaches the leaders of partitions, as *raftlog.Host does.
type Host interface {
	Query(ctx context.Context, group raftlog.GroupID, request []byte) ([]byte, error)
	Propose(ctx context.Context, group raftlog.GroupID, command []byte) ([]byte, error)
}

// Client reads history on any node.
type Client struct {
	Host  Host
	Table *routing.Table
	Clock clock.Clock

	records int // Replaces scanRecords, so that tests reach the limit with little data.
}

// Paging asks for one page of a list, newest first.
type Paging struct {
	// Size is the most items to return, and at least 1.
	Size int
	// Before is the Next of the page before, or zero.
	Before ids.ID
}

// Page is part of a list. It may be short, or even empty, before the list ends.
type Page[T any] struct {
	Items []T
	// Next is zero at the end of the list.
	Next ids.ID
}

func (p Paging) narrow(r *record.IdRange) *record.IdRange {
	if p.Before.IsZero() {
		return r
	}
	return spanOf(r).past(p.Before, false).encode()
}

func (c *Client) budget() int { return cmp.Or(c.records, scanRecords) }

func (c *Client) scan(pages int) *record.Scan {
	return &record.Scan{Records: uint32(pages * c.budget()), Bytes: uint32(pages * scanBytes)}
}

func unavailable(number uint16, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: partition %d did not answer in time", ErrUnavailable, number)
	}
	return fmt.Errorf("%w: partition %d: %w", ErrUnavailable, number, err)
}

// ask returns one partition's encoded answer.
func (c *Client) ask(ctx context.Context, number uint16, limit time.Duration, query *record.Query) ([]byte, error) {
	request, err := query.MarshalVT()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answer, err := c.Host.Query(ctx, partition.GroupOf(number), request)
	if err != nil {
		return nil, unavailable(number, err)
	}
	return answer, nil
}

// decodable is a pointer to an answer.
type decodable[A any] interface {
	*A
	partition.Message
}

// askOne returns one partition's answer.
func askOne[A any, P decodable[A]](ctx context.Context, c *Client, number uint16, query *record.Query) (P, error) {
	encoded, err := c.ask(ctx, number, holdLimit, query)
	if err != nil {
		return nil, err
	}
	answer := P(new(A))
	return answer, answer.UnmarshalVT(encoded)
}

// askAll returns the answers of all the partitions, or of none.
func askAll[A any, P decodable[A]](ctx context.Context, c *Client, numbers []uint16, query func(number uint16) *record.Query) ([]P, error) {
	answers := make([]P, len(numbers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partitionsAtOnce)
	for i, number := range numbers {
		group.Go(func() (err error) {
			answers[i], err = askOne[A, P](ctx, c, number, query(number))
			return err
		})
	}
	return answers, group.Wait()
}

// propose commits a command in one partition.
func (c *Client) propose(ctx context.Context, number uint16, command *record.Command) error {
	ctx, cancel := context.WithTimeout(ctx, holdLimit)
	defer cancel()
	if _, err := c.Host.Propose(ctx, partition.GroupOf(number), command.Encode()); err != nil {
		return unavailable(number, err)
	}
	return nil
}

// found is the records of one page, newest first.
type found Page[*record.Item]

// page merges the partitions' pages. It can go no lower than the partition that
// stopped highest, which may have matches just below.
func (c *Client) page(ctx context.Context, numbers []uint16, query *record.Query, size int) (found, error) {
	pages, err := askAll[record.Page](ctx, c, numbers, func(uint16) *record.Query { return query })
	if err != nil {
		return found{}, err
	}
	var merged found
	for _, page := range pages {
		merged.Items = append(merged.Items, page.Items...)
		if last := ids.FromBytes(page.Last); last.Compare(merged.Next) > 0 {
			merged.Next = last
		}
	}
	merged.Items = slices.DeleteFunc(merged.Items, func(item *record.Item) bool { return bytes.Compare(item.Id, merged.Next[:]) < 0 })
	slices.SortFunc(merged.Items, func(a, b *record.Item) int { return bytes.Compare(b.Id, a.Id) })
	merged.cut(size)
	return merged, nil
}

// cut leaves all but the first size items to the next page.
func (f *found) cut(size int) {
	if len(f.Items) > size {
		f.Items = f.Items[:size]
		f.Next = ids.FromBytes(f.Items[size-1].Id)
	}
}

func (c *Client) allPartitions() []uint16 {
	numbers := make([]uint16, c.Table.Partitions())
	for i := range numbers {
		numbers[i] = uint16(i)
	}
	return numbers
}

// homes returns the partitions of some objects: all, if one's is not known.
func (c *Client) homes(objects [][]byte, home func(ids.ID) (number uint16, known bool)) []uint16 {
	wanted := choice[uint16]{}
	for _, id := range objects {
		number, known := home(ids.FromBytes(id))
		if !known {
			return c.allPartitions()
		}
		wanted[number] = struct{}{}
	}
	return slices.DeleteFunc(c.allPartitions(), func(number uint16) bool { return !wanted.allows(number) })
}

func homeOfID(id ids.ID) (uint16, bool) { return id.Partition(), true }

func (c *Client) eventPartitions(s *record.EventSelection) []uint16 {
	if len(s.Ids) > 0 {
		return c.homes(s.Ids, homeOfID)
	}
	return c.homes(s.Channels, func(id ids.ID) (uint16, bool) {
		if channel := c.Table.Channel(id); channel != nil && channel.Project == ids.FromBytes(s.Project) {
			return channel.Partition, true
		}
		return 0, false
	})
}

func (c *Client) deliveryPartitions(s *record.DeliverySelection) []uint16 {
	switch {
	case len(s.Ids) > 0:
		return c.homes(s.Ids, homeOfID)
	case s.JobsOnly:
		return c.homes(s.Events, homeOfID)
	}
	return c.homes(s.Endpoints, func(id ids.ID) (uint16, bool) {
		if endpoint := c.Table.Endpoint(id); endpoint != nil && endpoint.Project == ids.FromBytes(s.Project) {
			return endpoint.Partition, true
		}
		return 0, false
	})
}

// expiring decodes a record that goes with the payload into message, unless it has expired.
func (c *Client) expiring(ctx context.Context, number uint16, query *record.Query, message interface{ UnmarshalVTUnsafe([]byte) error }) (expired bool, err error) {
	encoded, err := c.ask(ctx, number, payloadLimit, query)
	if err != nil {
		return false, err
	}
	var answer record.Expiring
	if err := answer.UnmarshalVTUnsafe(encoded); err != nil {
		return false, err
	}
	if answer.Missing {
		return false, errors.New("the payload has not expired, but is not stored")
	}
	return answer.Expired, message.UnmarshalVTUnsafe(answer.Encoded)
}
