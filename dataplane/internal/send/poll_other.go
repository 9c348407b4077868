//go:build !unix

package send

import "net"

// newPoller returns nil: sockets here are polled with a short deadline.
func newPoller(net.Conn) func([]byte) (int, error) { return nil }
