package gateway

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Node is one `hookwheel serve`: its addresses and data directory, which outlive
// its processes. Change its fields only before a Start.
type Node struct {
	// Name is "node" and the Number, which counts from 1.
	Name        string
	Number      int
	DataDir     string
	DataAddr    string
	ControlAddr string
	ClusterAddr string
	// AdvertiseAddr is where the other nodes reach this one; ClusterAddr at first.
	AdvertiseAddr string
	// Binary is the hookwheel that the node runs; the cluster's at first.
	Binary string
	// Args and Env are added to the command line and the environment.
	Args []string
	Env  []string
	// Client calls this node's control plane with the admin key.
	Client *Client

	cluster *Cluster
	ports   []*Port
	process atomic.Pointer[Process]
}

// DataURL is the data plane's base URL.
func (n *Node) DataURL() string {
	if n.cluster.DataTLS != nil {
		return "https://" + n.DataAddr
	}
	return "http://" + n.DataAddr
}

// ControlURL is the control plane's base URL.
func (n *Node) ControlURL() string { return "http://" + n.ControlAddr }

// Process is the node's latest process, running or not; nil before Start.
func (n *Node) Process() *Process { return n.process.Load() }

// Running reports whether the node has a process that has not ended.
func (n *Node) Running() bool { return n.Process() != nil && n.Process().Running() }

// Start starts a process for the node, and does not wait for it to be ready.
func (n *Node) Start() error {
	if n.Running() {
		return fmt.Errorf("node %s is already running", n.Name)
	}
	process, err := StartProcess(n.serveCommand(), filepath.Join(n.cluster.config.Dir, n.Name+".log"))
	if err != nil {
		return err
	}
	n.process.Store(process)
	return nil
}

func (n *Node) serveCommand() *exec.Cmd {
	config := n.cluster.config
	args := []string{"serve", "--node-name", n.Name, "--data-dir", n.DataDir, "--data-addr", n.DataAddr, "--control-addr", n.ControlAddr}
	env := []string{"HOOKWHEEL_ADMIN_KEY=" + n.cluster.AdminKey}
	if n.cluster.Secret != "" {
		args = append(args, "--cluster-addr", n.ClusterAddr, "--advertise-addr", n.AdvertiseAddr)
		args = append(args, n.cluster.joinArgs(n)...)
		env = append(env, "HOOKWHEEL_CLUSTER_SECRET="+n.cluster.Secret)
	}
	command := exec.Command(n.Binary, slices.Concat(args, config.Args, n.Args)...)
	command.Env = slices.Concat(neutralEnvironment(), env, n.Env)
	return command
}

// SetClock makes the node's system clock wrong by offset. It reaches only a process
// that was started after the first call.
func (n *Node) SetClock(offset time.Duration) error {
	return n.setDuration("HOOKWHEEL_TEST_CLOCK_FILE", ".clock", offset)
}

// SetDiskDelay makes each fsync of the node's stores take that much longer. It
// reaches only a process that was started after the first call.
func (n *Node) SetDiskDelay(delay time.Duration) error {
	return n.setDuration("HOOKWHEEL_TEST_DISK_DELAY_FILE", ".disk-delay", delay)
}

// setDuration writes a duration to a file, and names that file in an environment variable.
func (n *Node) setDuration(variable, extension string, duration time.Duration) error {
	path := filepath.Join(n.cluster.config.Dir, n.Name+extension)
	if setting := variable + "=" + path; !slices.Contains(n.Env, setting) {
		n.Env = append(n.Env, setting)
	}
	if err := os.WriteFile(path+".new", []byte(duration.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Command prepares a client command, such as `hookwheel channel list`, that
// talks to this node with the admin key.
func (n *Node) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, n.Binary, args...)
	command.Env = append(neutralEnvironment(),
		"HOOKWHEEL_SERVER="+n.ControlURL(), "HOOKWHEEL_DATA_URL="+n.DataURL(), "HOOKWHEEL_KEY="+n.cluster.AdminKey)
	command.SysProcAttr = childAttributes()
	return command
}

// neutralEnvironment is this process's without the user's own Hookwheel settings.
func neutralEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "HOOKWHEEL_") })
}

// WaitReady waits until the data plane's /readyz answers 200.
func (n *Node) WaitReady(ctx context.Context) error {
	if err := n.Process().waitServing(ctx, n.DataURL()+"/readyz", n.cluster.DataTLS); err != nil {
		return fmt.Errorf("node %s is not ready: %w", n.Name, err)
	}
	return nil
}

// Kill is kill -9, if the node is running. It returns when the process is gone.
func (n *Node) Kill() {
	if process := n.Process(); process != nil {
		process.Kill()
	}
}

// Restart kills the node if it is running, starts it and waits until it is ready.
func (n *Node) Restart(ctx context.Context) error {
	n.Kill()
	if err := n.Start(); err != nil {
		return err
	}
	return n.WaitReady(ctx)
}

// Wipe kills the node and erases its data directory.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.DataDir)
}

func (n *Node) release() {
	n.Kill()
	for _, port := range n.ports {
		port.Release()
	}
	if n.Client != nil {
		n.Client.Close()
	}
}
