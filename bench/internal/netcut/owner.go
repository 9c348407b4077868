package netcut

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
)

// Check reports why cuts cannot be made on this machine, if so.
func Check() error {
	if _, err := sockets(); err != nil {
		return fmt.Errorf("telling callers apart needs Linux's /proc: %w", err)
	}
	return nil
}

func sockets() (procfs.NetTCP, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	return fs.NetTCP() //nolint:staticcheck // Its replacement is a netlink library, for one look-up a connection.
}

// ownerOf names the node whose process holds the socket between two addresses.
// TLS hides who is calling, and on loopback all callers have one address.
func (n *Network) ownerOf(local, remote netip.AddrPort) string {
	n.mutex.Lock()
	pids := maps.Clone(n.pids)
	n.mutex.Unlock()
	// The kernel's list can skip a socket while others open and close.
	const tries = 3
	for range tries {
		descriptor := descriptorOf(local, remote)
		for node, pid := range pids {
			if descriptor != "" && holds(pid(), descriptor) {
				return node
			}
		}
	}
	return ""
}

func descriptorOf(local, remote netip.AddrPort) string {
	lines, _ := sockets() // With no list, the socket is not found.
	for _, line := range lines {
		if line.LocalPort == uint64(local.Port()) && line.RemPort == uint64(remote.Port()) && line.Inode != 0 {
			return fmt.Sprintf("socket:[%d]", line.Inode)
		}
	}
	return ""
}

func holds(pid int, descriptor string) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	descriptors, err := process.FileDescriptorTargets()
	return err == nil && slices.Contains(descriptors, descriptor)
}
