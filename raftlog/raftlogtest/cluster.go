// Package raftlogtest runs hosts in one process for tests: on loopback, with
// file systems in memory that can lose power. It is not for use outside Hookwheel.
package raftlogtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hookwheel/hookwheel/raftlog"
)

// Patience bounds every wait. It is long, for the sake of loaded machines.
const Patience = time.Minute

// Groups returns the replicas that a node starts, with new machines at each call.
// Where Bootstrap is nil it becomes all the nodes given to Start; make it empty
// for a replica that waits to be added.
type Groups func(node int) []raftlog.GroupConfig

// Option adjusts a node's configuration each time that it starts.
type Option func(node int, config *raftlog.Config)

// Cluster is a set of hosts, numbered from 0. Its methods that change a node are
// for the test's own goroutine; Host may be called from any.
type Cluster struct {
	t testing.TB
	// id is unique, since another test's node may get the port of one that is down.
	id       string
	groups   Groups
	options  []Option
	founders []raftlog.NodeID
	writes   atomic.Int64

	mu    sync.Mutex
	nodes []*node
}

type node struct {
	dir     string
	fs      *vfs.MemFS
	address string
	host    *raftlog.Host // the last one, which may be closed
	network *raftlog.Network
	running bool
	link    link
}

// ID returns the id of a node.
func ID(node int) raftlog.NodeID { return raftlog.NodeID(fmt.Sprint("node-", node)) }

// Start runs count hosts until the test ends. It does not wait for leaders.
func Start(t testing.TB, count int, groups Groups, options ...Option) *Cluster {
	t.Helper()
	c := &Cluster{t: t, id: fmt.Sprint(rand.Uint64()), groups: groups, options: options}
	for i := range count {
		c.founders = append(c.founders, ID(i))
	}
	for range count {
		c.Add()
	}
	return c
}

// Add starts one more host, which is no founder, and returns its number.
func (c *Cluster) Add() int {
	c.t.Helper()
	c.mu.Lock()
	i := len(c.nodes)
	c.nodes = append(c.nodes, &node{dir: c.t.TempDir(), fs: vfs.NewCrashableMem()})
	c.mu.Unlock()
	c.t.Cleanup(func() { c.Stop(i) })
	c.Restart(i)
	return i
}

// Host returns a node's host. While the node is down, that is a closed one.
func (c *Cluster) Host(i int) *raftlog.Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[i].host
}

// FS returns a node's file system, which a crash replaces.
func (c *Cluster) FS(i int) *vfs.MemFS { return c.nodes[i].fs }

// Dir returns a node's directory: in FS, and for bbolt's files on the real disk.
func (c *Cluster) Dir(i int) string { return c.nodes[i].dir }

// Restart starts a node that is down, on a new port, with the data that it has.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	if err := c.TryRestart(i); err != nil {
		c.t.Fatalf("starting node %d: %v", i, err)
	}
}

// TryRestart is Restart for a node that may refuse to start.
func (c *Cluster) TryRestart(i int) error {
	c.t.Helper()
	host, err := c.Open(i)
	if err != nil {
		return err
	}
	for _, config := range c.groups(i) {
		if config.Bootstrap == nil {
			config.Bootstrap = c.founders
		}
		host.SetReplicas(config.ID, config.Bootstrap)
		if _, err := host.Start(config); err != nil {
			c.Stop(i)
			return err
		}
	}
	return nil
}

// Open opens the host of a node that is down, and starts no group.
func (c *Cluster) Open(i int) (*raftlog.Host, error) {
	n := c.nodes[i]
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	logger := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("on", i)
	network, err := raftlog.NewNetwork(raftlog.NetworkConfig{
		NodeID:   ID(i),
		Secret:   "a secret for tests, of the required length",
		Listener: listener,
		Dial:     func(ctx context.Context, address string) (net.Conn, error) { return c.dial(ctx, n, address) },
		Logger:   logger,
	})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	network.SetClusterID(c.id)
	config := raftlog.Config{
		Dir: n.dir, FS: n.fs, NodeID: ID(i), Logger: logger, Network: network,
		OnFatal: func(err error) { c.t.Errorf("node %d failed: %v", i, err) },
	}
	for _, option := range c.options {
		option(i, &config)
	}
	host, err := raftlog.Open(config)
	if err != nil {
		return nil, errors.Join(err, network.Close())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	n.host, n.network, n.address, n.running = host, network, listener.Addr().String(), true
	for j, other := range c.nodes {
		network.SetAddress(ID(j), other.address)
		other.network.SetAddress(ID(i), n.address)
	}
	return host, nil
}

// Stop closes a node's host, if it is up.
func (c *Cluster) Stop(i int) {
	c.t.Helper()
	c.mu.Lock()
	n := c.nodes[i]
	running := n.running
	n.running = false
	c.mu.Unlock()
	if !running {
		return
	}
	if err := errors.Join(n.host.Close(), n.network.Close()); err != nil && n.host.Err() == nil {
		c.t.Errorf("closing node %d: %v", i, err)
	}
}

// Crash cuts the power of nodes, all at once: they lose every write that was not synced.
func (c *Cluster) Crash(nodes ...int) {
	c.t.Helper()
	c.crash(vfs.CrashCloneCfg{}, nodes)
}

// Kill ends nodes as kill -9 would: they keep every write that reached the file system.
func (c *Cluster) Kill(nodes ...int) {
	c.t.Helper()
	c.crash(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))}, nodes)
}

func (c *Cluster) crash(survivors vfs.CrashCloneCfg, nodes []int) {
	c.t.Helper()
	for _, i := range nodes {
		c.nodes[i].host.Abort()
	}
	for _, i := range nodes {
		c.nodes[i].fs = c.nodes[i].fs.CrashClone(survivors)
	}
	for _, i := range nodes {
		c.Stop(i)
	}
}

// Leader waits until a node that is up and not isolated leads a group, and
// returns its number.
func (c *Cluster) Leader(group raftlog.GroupID) (leader int) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprintf("group %d has a leader", group), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i, n := range c.nodes {
			if !n.running || n.link.isCut() {
				continue
			}
			if g := n.host.Group(group); g != nil && g.Leading() && n.host.Leader(group) == ID(i) {
				leader = i
				return true
			}
		}
		return false
	})
	return leader
}

// Eventually waits for a condition, and ends the test if Patience runs out.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
