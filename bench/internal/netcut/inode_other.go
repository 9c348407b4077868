//go:build !linux

package netcut

import (
	"errors"
	"net"
)

func socketInode(_, _ net.Addr) (uint32, error) { return 0, errors.ErrUnsupported }
