// Package netcut partitions a cluster on loopback, with no privileges. Each node
// advertises a proxy in front of its cluster port, and a cut blocks bytes
// there. Like a real partition it closes nothing: callers just hear no answer.
package netcut

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/hookwheel/hookwheel/bench/internal/loopback"
)

// Flow is one direction of one connection between two nodes.
type Flow struct {
	From, To string
	// Caller is whichever of the two opened the connection.
	Caller string
}

// Network is a set of proxies.
type Network struct {
	cut atomic.Pointer[cut]

	mutex     sync.Mutex
	pids      map[string]func() int
	listeners []net.Listener
	// owners has the node that had each open file, when last listed.
	owners map[string]string
}

type cut struct {
	blocks func(Flow) bool
	healed chan struct{}
}

// Add puts a proxy in front of a node's address, and returns the proxy's address.
// The node's own connections are recognised by its current process id.
func (n *Network) Add(node, addr string, pid func() int) (string, error) {
	if err := loopback.CheckAddr(addr); err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.pids == nil {
		n.pids = map[string]func() int{}
	}
	n.pids[node] = pid
	n.listeners = append(n.listeners, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.serve(conn, node, addr)
		}
	}()
	return listener.Addr().String(), nil
}

// Cut blocks the chosen flows until Heal.
func (n *Network) Cut(blocks func(Flow) bool) {
	n.replace(&cut{blocks: blocks, healed: make(chan struct{})})
}

// Heal lets everything flow, starting with what was blocked.
func (n *Network) Heal() { n.replace(nil) }

func (n *Network) replace(next *cut) {
	if previous := n.cut.Swap(next); previous != nil {
		close(previous.healed)
	}
}

// Close stops the proxies. Open connections end with their nodes.
func (n *Network) Close() {
	n.Heal()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
}

func (n *Network) serve(inbound net.Conn, node, addr string) {
	defer inbound.Close()
	// Finding the caller is slow, so it waits until a cut needs to know.
	caller := sync.OnceValue(func() string { return n.callerOf(inbound) })
	outbound, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer outbound.Close()
	go n.pump(inbound, outbound, func() Flow { return Flow{From: node, To: caller(), Caller: caller()} })
	n.pump(outbound, inbound, func() Flow { return Flow{From: caller(), To: node, Caller: caller()} })
}

// pump copies one flow. The news that it ended is blocked like its bytes.
func (n *Network) pump(dst, src net.Conn, flow func() Flow) {
	defer dst.Close()
	buffer := make([]byte, 64<<10)
	for {
		count, readErr := src.Read(buffer)
		for cut := n.cut.Load(); cut != nil; cut = n.cut.Load() {
			// A caller that cannot be found might be on either side.
			if flow := flow(); flow.Caller != "" && (flow.From == flow.To || !cut.blocks(flow)) {
				break
			}
			<-cut.healed
		}
		if _, err := dst.Write(buffer[:count]); err != nil || readErr != nil {
			return
		}
	}
}
