package dataplane

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

// MarkRewound tells a partition that it may have lost the end of its log, so that
// hand-offs between it and the others go on. The host is offline, and is either
// the partition's only member or founds it anew. Nothing is delivered meanwhile.
func MarkRewound(ctx context.Context, host *raftlog.Host, number, maxPartitions int) error {
	config := raftlog.GroupConfig{
		ID:          GroupOf(number),
		Format:      StateFormat,
		WriteFormat: func() uint32 { return uint32(routing.FirstVersion) }, // The state keeps a higher one.
		Machine:     offlineReplica{partition.NewMachine(uint16(number))},
		Bootstrap:   []raftlog.NodeID{host.NodeID()},
	}
	if _, err := host.Start(config); err != nil {
		return err
	}
	command := &record.Command{Kind: &record.Command_Rewind{Rewind: &record.Rewind{Epoch: rand.Uint64() | 1, Partitions: uint32(maxPartitions), Wide: true}}}
	_, err := host.Propose(ctx, config.ID, command.Encode())
	return err
}

// offlineReplica applies commands, and does none of a leader's work.
type offlineReplica struct{ *partition.Machine }

func (offlineReplica) Applied(uint64) {}

func (offlineReplica) Lead(context.Context, *raftlog.Group) {}

func (offlineReplica) Query(context.Context, *raftlog.Group, []byte) ([]byte, error) {
	return nil, errors.New("the partition is being recovered")
}
