package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/dataplane"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	// cutTimeout bounds all attempts at a cut together.
	cutTimeout = 25 * time.Second
	retryPause = 200 * time.Millisecond
	// stallTimeout frees the pins of a backup whose reader has stopped reading.
	stallTimeout = 5 * time.Minute
)

// Source is a running cluster, as any one of its nodes reaches it.
type Source struct {
	// Cluster and Version go into the manifest.
	Cluster, Version string
	// Partitions returns how many the catalog's leader has in use, or more.
	Partitions func(context.Context) (int, error)
	// FreezeHandoffs is dataplane.Plane.WithHandoffsFrozen.
	FreezeHandoffs func(ctx context.Context, partitions int, work func(context.Context) error) error
	// Pin is raftlog.Host.Pin.
	Pin func(context.Context, raftlog.GroupID) (*raftlog.Pin, error)
}

// cut is a pin for each group, by id.
type cut []*raftlog.Pin

func (c cut) close() {
	for _, pin := range c {
		if pin != nil {
			pin.Close()
		}
	}
}

// Write writes a backup of everything that was acknowledged before the call.
func (s Source) Write(ctx context.Context, out io.Writer) error {
	manifest := &Manifest{Cluster: s.Cluster, Version: s.Version, Time: time.Now().UTC()}
	pins, err := s.cut(ctx)
	if err != nil {
		return fmt.Errorf("cannot take a consistent cut of the cluster: %w", err)
	}
	defer pins.close()
	for _, pin := range pins {
		manifest.Groups = append(manifest.Groups, Group(pin.Mark))
	}
	w := newWriter(watchedWriter{out, pins.close}, Format, manifest)
	for id, pin := range pins {
		if err := pin.Read(ctx, w.record); err != nil {
			return cmp.Or(w.err, fmt.Errorf("cannot read %s to its end: %w", groupName(id), err))
		}
		pin.Close()
		w.endGroup()
	}
	return w.end()
}

func groupName(id int) string { return placement.GroupName(id - int(dataplane.GroupOf(0))) }

// cut tries again after whatever an election or a new partition has spoilt.
func (s Source) cut(ctx context.Context) (cut, error) {
	ctx, cancel := context.WithTimeout(ctx, cutTimeout)
	defer cancel()
	for {
		pins, err := s.tryCut(ctx)
		if err == nil {
			return pins, nil
		}
		pins.close()
		if !clock.Sleep(ctx, retryPause) {
			return nil, err
		}
	}
}

func (s Source) tryCut(ctx context.Context) (cut, error) {
	partitions, err := s.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	pins := make(cut, 1+partitions)
	err = s.FreezeHandoffs(ctx, partitions, func(ctx context.Context) error {
		var calls errgroup.Group
		for number := range partitions {
			calls.Go(func() error { return s.pin(ctx, pins, dataplane.GroupOf(number)) })
		}
		return calls.Wait()
	})
	if err != nil {
		return pins, err
	}
	// The catalog goes last, so that it knows every endpoint that a delivery names.
	if err := s.pin(ctx, pins, catalog.Group); err != nil {
		return pins, err
	}
	after, err := s.Partitions(ctx)
	if err == nil && after != partitions {
		err = errors.New("partitions are being added")
	}
	return pins, err
}

func (s Source) pin(ctx context.Context, pins cut, id raftlog.GroupID) (err error) {
	if pins[id], err = s.Pin(ctx, id); err != nil {
		return fmt.Errorf("%s: %w", groupName(int(id)), err)
	}
	return nil
}

// watchedWriter calls stalled if a write takes too long.
type watchedWriter struct {
	out     io.Writer
	stalled func()
}

func (w watchedWriter) Write(data []byte) (int, error) {
	watchdog := time.AfterFunc(stallTimeout, w.stalled)
	n, err := w.out.Write(data)
	if !watchdog.Stop() {
		return n, fmt.Errorf("nothing was read of the backup for %s", stallTimeout)
	}
	return n, err
}
