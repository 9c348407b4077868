package cluster

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/controlplane/backup"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// backupMessageBytes is well under what gRPC clients accept by default.
const backupMessageBytes = 1 << 20

// BackupSource returns the cluster as a backup needs it. The node needs no
// replica of any partition.
func (c *Cluster) BackupSource() backup.Source {
	return backup.Source{
		Cluster:        c.config.Dir.Get().ClusterId,
		Version:        c.config.Self.Version,
		FreezeHandoffs: c.config.Plane.WithHandoffsFrozen,
		Pin:            c.host.Pin,
		Partitions: func(ctx context.Context) (int, error) {
			err := c.config.Catalog.CatchUp(ctx)
			return c.config.Table.Partitions(), err
		},
	}
}

// Backup streams a backup. It is audited first, so that no part of the cluster's
// secrets leaves without a trace.
func (s Service) Backup(ctx context.Context, _ *hookwheelv1.BackupRequest, stream hookwheelv1connect.ClusterServiceBackupServerStream) error {
	c := s.cluster
	err := c.config.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		return tx.AuditCluster(s.actor(ctx), "cluster.backup", new(hookwheelv1.Node))
	})
	if err != nil {
		return err
	}
	if err = c.BackupSource().Write(ctx, backupStream{stream}); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	c.logger.Warn("a backup failed", "error", err)
	return connect.NewError(connect.CodeUnavailable, err.Error())
}

type backupStream struct {
	stream hookwheelv1connect.ClusterServiceBackupServerStream
}

func (b backupStream) Write(data []byte) (sent int, err error) {
	for part := range slices.Chunk(data, backupMessageBytes) {
		if err := b.stream.Send(&hookwheelv1.BackupResponse{Data: part}); err != nil {
			return sent, err
		}
		sent += len(part)
	}
	return sent, nil
}
