package gateway

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Config describes a cluster, which may be a single node.
type Config struct {
	// Binary is the path of the hookwheel that each node runs at first; see Build and BuildCommit.
	Binary string
	// Dir receives each node's data directory and log. The caller removes it.
	Dir string
	// Nodes is the number of founding nodes; 0 means 1.
	Nodes int
	// Args are added to every node's `hookwheel serve`.
	Args []string
	// DataTLS has the nodes serve their data plane over TLS.
	DataTLS bool
}

// Cluster is a set of nodes that share an admin key. Its membership must be
// changed from one goroutine.
type Cluster struct {
	Nodes    []*Node
	AdminKey string
	// Secret is empty for a single node, which then opens no cluster port. Set
	// it, and restart that node, to let others join.
	Secret string
	// DataTLS trusts the data plane's certificate, or is nil for plain HTTP.
	DataTLS *tls.Config

	config Config
	named  int
}

// New lays out a cluster on free loopback ports and starts nothing, so that the
// caller can adjust its nodes first.
func New(config Config) (*Cluster, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	config.Nodes = max(1, config.Nodes)
	c := &Cluster{AdminKey: rand.Text(), config: config}
	if config.Nodes > 1 {
		c.Secret = rand.Text() + rand.Text()
	}
	if config.DataTLS {
		if err := c.serveDataOverTLS(); err != nil {
			return nil, err
		}
	}
	for range config.Nodes {
		if _, err := c.AddNode(); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Start is New followed by StartAll.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	if err := c.StartAll(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// StartAll starts every node that is not running, and waits until all are ready.
func (c *Cluster) StartAll(ctx context.Context) error {
	for _, node := range c.Nodes {
		if node.Running() {
			continue
		}
		if err := node.Start(); err != nil {
			return err
		}
	}
	for _, node := range c.Nodes {
		if err := node.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// AddNode lays out one more node, which joins the others when it is started.
func (c *Cluster) AddNode() (*Node, error) {
	c.named++
	name := fmt.Sprintf("node%d", c.named)
	node := &Node{Name: name, Number: c.named, Binary: c.config.Binary, DataDir: filepath.Join(c.config.Dir, name), cluster: c}
	for _, addr := range []*string{&node.DataAddr, &node.ControlAddr, &node.ClusterAddr} {
		port, err := ReservePort()
		if err != nil {
			node.release()
			return nil, err
		}
		node.ports = append(node.ports, port)
		*addr = port.Addr()
	}
	node.AdvertiseAddr = node.ClusterAddr
	node.Client = NewClient(node.ControlURL(), c.AdminKey)
	c.Nodes = append(c.Nodes, node)
	return node, nil
}

// Forget kills a node and drops it from Nodes. It does not tell the cluster.
func (c *Cluster) Forget(node *Node) {
	node.release()
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool { return other == node })
}

// Node finds a node by its name, or returns nil.
func (c *Cluster) Node(name string) *Node {
	if i := slices.IndexFunc(c.Nodes, func(node *Node) bool { return node.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Close kills every node. It leaves their data and logs.
func (c *Cluster) Close() {
	for _, node := range c.Nodes {
		node.release()
	}
}

// joinArgs gives every node of a cluster the same arguments at every start, as
// a deployment does. A cluster that began as one node has that node as founder.
func (c *Cluster) joinArgs(node *Node) []string {
	addrs := make([]string, len(c.Nodes))
	for i, member := range c.Nodes {
		addrs[i] = member.AdvertiseAddr
	}
	args := []string{"--join", strings.Join(addrs, ",")}
	switch {
	case c.config.Nodes > 1:
		return append(args, "--bootstrap-expect", strconv.Itoa(c.config.Nodes))
	case node == c.Nodes[0]:
		return nil
	default:
		return args
	}
}
