package netcut

import (
	"encoding/binary"
	"net"

	"golang.org/x/sys/unix"
)

// These follow linux/inet_diag.h. Ports and addresses are in network order.
type socketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

type diagRequest struct {
	Header                          unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	ID                              socketID
}

type diagAnswer struct {
	Header unix.NlMsghdr
	// Error is the start of the payload if the header says NLMSG_ERROR.
	Error int32
	ID    socketID
	_     [4]uint32
	Inode uint32
}

// socketInode asks the kernel for one IPv4 TCP socket. Reading /proc/net/tcp
// instead can take seconds on a busy machine, which would cut the wrong links.
func socketInode(local, remote net.Addr) (uint32, error) {
	request := diagRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: ^uint32(0), ID: socketID{Cookie: ^uint64(0)}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	request.ID.Local, request.ID.LocalPort = wireAddr(local)
	request.ID.Remote, request.ID.RemotePort = wireAddr(remote)
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return 0, err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, message); err != nil {
		return 0, err
	}
	buffer := make([]byte, 4<<10)
	if _, err := unix.Read(fd, buffer); err != nil {
		return 0, err
	}
	var answer diagAnswer
	if _, err := binary.Decode(buffer, binary.NativeEndian, &answer); err != nil {
		return 0, err
	}
	if answer.Header.Type == unix.NLMSG_ERROR {
		return 0, unix.Errno(-answer.Error)
	}
	return answer.Inode, nil
}

func wireAddr(addr net.Addr) (ip [16]byte, port [2]byte) {
	tcp := addr.(*net.TCPAddr)
	copy(ip[:], tcp.IP.To4())
	binary.BigEndian.PutUint16(port[:], uint16(tcp.Port))
	return ip, port
}
