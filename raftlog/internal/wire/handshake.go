package wire

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	protocolVersion  = 1
	handshakeTimeout = 5 * time.Second
	warningInterval  = 10 * time.Second
)

// The reasons for which a handshake fails, apart from the network's own.
var (
	ErrWrongSecret  = errors.New("the nodes have different cluster secrets")
	ErrOtherCluster = errors.New("the nodes belong to different clusters")
	ErrWrongNode    = errors.New("another node now has that address")
	ErrNotOffered   = errors.New("the node does not offer the service")
	errVersion      = errors.New("the nodes speak different protocol versions")
)

// greeting is the first message in each direction. Both ends judge the same
// two greetings by the same rule, so both can say what is wrong.
type greeting struct {
	Version int
	Peer
	To      NodeID  `json:",omitempty"` // whom the caller wants; empty for whoever listens
	Service Service // what the caller wants
	Offered bool    `json:",omitempty"` // the listener has that service
	Open    bool    `json:",omitempty"` // and offers it outside its cluster
}

func checkGreetings(caller, listener greeting) error {
	switch {
	case caller.Version != listener.Version:
		return fmt.Errorf("%w (%d and %d): upgrade the older one", errVersion, caller.Version, listener.Version)
	case caller.Cluster != "" && listener.Cluster != "" && caller.Cluster != listener.Cluster:
		return fmt.Errorf("%w (node %s to %s, node %s to %s): check the address, or empty the data directory of the node that should move",
			ErrOtherCluster, caller.Node, caller.Cluster, listener.Node, listener.Cluster)
	case caller.To != "" && caller.To != listener.Node:
		return fmt.Errorf("%w: wanted node %s, reached node %s", ErrWrongNode, caller.To, listener.Node)
	case !listener.Offered:
		return fmt.Errorf("%w: node %s does not serve %q", ErrNotOffered, listener.Node, caller.Service.Name)
	case !listener.Open && (caller.Cluster == "" || listener.Cluster == ""):
		return fmt.Errorf("%q is for members of a cluster, and node %s or node %s has yet to join", caller.Service.Name, caller.Node, listener.Node)
	}
	return nil
}

// connect dials address and greets the node there.
func (n *Network) connect(ctx context.Context, address string, to NodeID, service Service) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := n.config.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := n.newConn(raw, tls.Client)
	c.Service = service
	if err := n.greet(ctx, c, to); err != nil {
		c.Close()
		n.warnOfRefusal(address, err)
		return nil, fmt.Errorf("connecting to %s: %w", address, err)
	}
	return c, nil
}

func (n *Network) greet(ctx context.Context, c *Conn, to NodeID) error {
	ours := greeting{Version: protocolVersion, Peer: n.self(), To: to, Service: c.Service}
	request, err := json.Marshal(ours)
	if err != nil {
		return err
	}
	answer, err := c.Exchange(ctx, request)
	if err != nil {
		return err
	}
	var theirs greeting
	if err := json.Unmarshal(answer, &theirs); err != nil {
		return err
	}
	c.Peer = theirs.Peer
	n.learnAddress(c.Peer)
	return checkGreetings(ours, theirs)
}

// answerGreeting answers a caller's greeting, and returns the service that it may use.
func (n *Network) answerGreeting(c *Conn) (offer, error) {
	_ = c.raw.SetDeadline(time.Now().Add(handshakeTimeout))
	request, err := c.read()
	if err != nil {
		return offer{}, err
	}
	var theirs greeting
	if err := json.Unmarshal(request.body, &theirs); err != nil {
		return offer{}, err
	}
	n.mu.Lock()
	service, offered := n.offers[theirs.Service.Name]
	n.mu.Unlock()
	ours := greeting{Version: protocolVersion, Peer: n.self(), Offered: offered, Open: service.open}
	answer, err := json.Marshal(ours)
	if err != nil {
		return offer{}, err
	}
	c.Peer, c.Service = theirs.Peer, theirs.Service
	n.learnAddress(c.Peer)
	if err := c.write(codeOK, 0, answer); err != nil {
		return offer{}, err
	}
	_ = c.raw.SetDeadline(time.Time{})
	return service, checkGreetings(theirs, ours)
}

func (n *Network) serveConn(raw net.Conn) {
	c := n.newConn(raw, tls.Server)
	defer c.Close()
	defer context.AfterFunc(n.ctx, c.Close)()
	service, err := n.answerGreeting(c)
	if err != nil {
		// A caller with another secret rejects our certificate before it shows its own.
		if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
			err = fmt.Errorf("%w (%w)", ErrWrongSecret, err)
		}
		n.warnOfRefusal(raw.RemoteAddr().String(), err)
		return
	}
	service.serve(n.ctx, c)
}

// warnOfRefusal logs the failures that need an operator. Nodes retry many
// times a second, so it leaves most of them out.
func (n *Network) warnOfRefusal(address string, err error) {
	if !errors.Is(err, ErrWrongSecret) && !errors.Is(err, ErrOtherCluster) && !errors.Is(err, ErrWrongNode) && !errors.Is(err, errVersion) {
		return
	}
	n.warning.Do(func() { n.config.Logger.Warn("cluster connection refused", "peer", address, "error", err) })
}
