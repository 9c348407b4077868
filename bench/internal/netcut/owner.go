package netcut

import (
	"fmt"
	"net"

	"github.com/prometheus/procfs"
)

// Check reports why cuts cannot be made on this machine, if so.
func Check() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := socketInode(conn.LocalAddr(), conn.RemoteAddr()); err != nil {
		return fmt.Errorf("telling callers apart needs Linux's socket diagnostics: %w", err)
	}
	return nil
}

// callerOf names the node whose process has the other end of a connection, or
// returns "". TLS hides who is calling, and on loopback all have one address.
func (n *Network) callerOf(inbound net.Conn) string {
	inode, err := socketInode(inbound.RemoteAddr(), inbound.LocalAddr())
	if err != nil || inode == 0 {
		return ""
	}
	descriptor := fmt.Sprintf("socket:[%d]", inode)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	// A cut asks after every connection at once; one listing answers them all.
	if n.owners[descriptor] == "" {
		n.owners = map[string]string{}
		for node, pid := range n.pids {
			for _, open := range descriptorsOf(pid()) {
				n.owners[open] = node
			}
		}
	}
	return n.owners[descriptor]
}

func descriptorsOf(pid int) []string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	descriptors, _ := process.FileDescriptorTargets() // A process that has just ended has none.
	return descriptors
}
