package history

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// ErrNotUpgraded means that the cluster's version is too old for [Client.Resolve].
var ErrNotUpgraded = errors.New("a replay to an endpoint in another partition waits until every node has been upgraded")

// Matches returns the first matches that some partitions have stored for a
// replay, merged into the order of their events.
func (c *Client) Matches(ctx context.Context, numbers []uint16, query *record.MatchesQuery) ([]*record.Match, error) {
	answers, err := askAll[record.Matches](ctx, c, numbers, func(uint16) *record.Query {
		return &record.Query{Kind: &record.Query_Matches{Matches: query}}
	})
	if err != nil {
		return nil, err
	}
	var merged []*record.Match
	for _, answer := range answers {
		merged = append(merged, answer.Items...)
	}
	slices.SortFunc(merged, func(a, b *record.Match) int { return bytes.Compare(a.Key, b.Key) })
	// Beyond the limit, a partition may have an earlier match that it did not return.
	return merged[:min(len(merged), int(query.Limit))], nil
}

// Targets returns what some queues of one partition already have of some events.
func (c *Client) Targets(ctx context.Context, number uint16, query *record.TargetsQuery) ([]*record.TargetState, error) {
	answer, err := askOne[record.TargetStates](ctx, c, number, &record.Query{Kind: &record.Query_Targets{Targets: query}})
	return answer.GetItems(), err
}

// EncodedPayload returns a delivery's payload as a partition stores it, or nil
// if it has expired or is missing there.
func (c *Client) EncodedPayload(ctx context.Context, number uint16, of *record.Delivery) ([]byte, error) {
	item := &record.Item{Id: of.Event, Event: &record.Event{PayloadDeadlineMs: of.PayloadDeadlineMs, PayloadBytes: of.PayloadBytes}}
	encoded, err := c.ask(ctx, number, payloadLimit, &record.Query{Kind: &record.Query_Payload{Payload: item}})
	if err != nil {
		return nil, err
	}
	var answer record.Expiring
	err = answer.UnmarshalVTUnsafe(encoded)
	return answer.Encoded, err
}

// Resolve takes dead letters that a replay has followed off the lists of the
// unresolved, in whichever partitions they are. Repeating it changes nothing.
func (c *Client) Resolve(ctx context.Context, project ids.ID, deliveries [][]byte) error {
	if c.Table.ClusterVersion() < routing.VersionResolvedLetters {
		return ErrNotUpgraded
	}
	byPartition := map[uint16][][]byte{}
	for _, id := range deliveries {
		number := ids.FromBytes(id).Partition()
		byPartition[number] = append(byPartition[number], id)
	}
	for number, resolved := range byPartition {
		end := &record.End{Project: project[:], Resolved: resolved}
		if err := c.propose(ctx, number, &record.Command{Kind: &record.Command_End{End: end}}); err != nil {
			return err
		}
	}
	return nil
}

// AwaitNoHold returns once no backup holds a partition's hand-offs. Whatever
// any partition committed before the call is then in every backup that has
// something which is committed after it.
func (c *Client) AwaitNoHold(ctx context.Context, number uint16) error {
	_, err := c.ask(ctx, number, holdLimit, &record.Query{Kind: &record.Query_Hold{Hold: &record.HoldQuery{Wait: true}}})
	return err
}

// MayHold reports whether a partition can have deliveries that a selection takes.
func (c *Client) MayHold(number uint16, selection *record.DeliverySelection) bool {
	return slices.Contains(c.deliveryPartitions(selection), number)
}
