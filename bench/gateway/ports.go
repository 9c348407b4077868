package gateway

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

// Ports come from below the range that the kernel gives to outgoing connections,
// or one of those could take a node's port while the node restarts.
const (
	firstPort = 20000
	portCount = 12000
	portTries = 200
)

// Port is a free TCP port on loopback that no other harness will pick.
type Port struct {
	// The UDP port of the same number serves as a lock between processes.
	lock net.PacketConn
}

// ReservePort picks a port and keeps it until Release.
func ReservePort() (*Port, error) {
	var lastErr error
	for range portTries {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		lock, err := net.ListenPacket("udp", addr)
		if err != nil {
			lastErr = err
			continue
		}
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			lastErr = errors.Join(err, lock.Close())
			continue
		}
		return &Port{lock: lock}, listener.Close()
	}
	return nil, fmt.Errorf("no free loopback port in %d tries: %w", portTries, lastErr)
}

// Addr is the port's host:port.
func (p *Port) Addr() string { return p.lock.LocalAddr().String() }

// Release lets others pick the port.
func (p *Port) Release() { _ = p.lock.Close() }
