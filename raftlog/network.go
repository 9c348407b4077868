package raftlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/hookwheel/hookwheel/raftlog/internal/wire"
)

type (
	// NodeID names a node for as long as it keeps its data. It is all that Raft
	// knows of a member; addresses are the Network's business.
	NodeID = wire.NodeID
	// Network is a node's cluster port. It carries the groups, and calls by name.
	Network = wire.Network
	// NetworkConfig describes a Network.
	NetworkConfig = wire.Config
	// Peer is the other node in a call.
	Peer = wire.Peer
	// Handler answers calls by name.
	Handler = wire.Handler
	// RemoteError is the error of a handler or a machine on another node.
	RemoteError = wire.RemoteError
)

// Why two nodes refuse to talk.
var (
	ErrWrongSecret  = wire.ErrWrongSecret
	ErrOtherCluster = wire.ErrOtherCluster
	ErrWrongNode    = wire.ErrWrongNode
)

var errAlone = errors.New("this node has no cluster port")

// NewNetwork starts serving the cluster port. Close it after the Host that uses it.
func NewNetwork(config NetworkConfig) (*Network, error) { return wire.New(config) }

// The services that a host offers for each of its groups.
const (
	serviceRaft       = "raftlog.raft"
	serviceCheckpoint = "raftlog.checkpoint"
	serviceCopyOrder  = "raftlog.copy-order"
	serviceFiles      = "raftlog.files"
	servicePin        = "raftlog.pin"
	serviceSurvey     = "raftlog.survey"
	servicePropose    = "raftlog.propose"
	serviceQuery      = "raftlog.query"
	serviceHashes     = "raftlog.hashes"
	serviceHash       = "raftlog.hash"
)

// Codes for the errors that a caller acts on.
const (
	codeNotLeader = wire.FirstServiceCode + iota
	codeBusy
	codeUnknownOutcome
)

// groupHandler answers a request about one replica.
type groupHandler func(g *Group, ctx context.Context, request []byte) ([]byte, error)

func (h *Host) offerServices() {
	h.network.Serve(serviceRaft, h.serveRaft)
	h.network.Serve(serviceCheckpoint, h.serveCheckpoint)
	h.network.Serve(serviceFiles, h.serveFiles)
	h.network.Serve(servicePin, h.servePin)
	for name, handler := range map[string]groupHandler{
		serviceCopyOrder: (*Group).answerCopyOrder,
		serviceSurvey:    (*Group).answerSurvey,
		servicePropose:   (*Group).answerProposals,
		serviceQuery:     (*Group).answerQuery,
		serviceHashes:    (*Group).answerHashes,
		serviceHash:      (*Group).answerHash,
	} {
		h.network.Serve(name, func(ctx context.Context, c *wire.Conn) { h.answer(ctx, c, handler) })
	}
}

// answer serves a connection until it or the host ends.
func (h *Host) answer(ctx context.Context, c *wire.Conn, handler groupHandler) {
	connCtx, cancel := joinContexts(h.ctx, ctx)
	defer cancel()
	c.Answer(connCtx, func(ctx context.Context, request []byte) ([]byte, error) {
		g := h.Group(GroupID(c.Service.Group))
		if g == nil {
			return nil, &RemoteError{Code: codeNotLeader, Message: fmt.Sprintf("node %s has no replica of group %d", h.id, c.Service.Group)}
		}
		answer, err := handler(g, ctx, request)
		for _, known := range codedErrors() {
			if err == known.err { //nolint:errorlint // A machine's error may wrap one of these, and is still its answer.
				return nil, &RemoteError{Code: known.code, Message: err.Error()}
			}
		}
		if err != nil {
			return nil, &RemoteError{Code: wire.CodeFailed, Message: err.Error()}
		}
		return answer, nil
	})
}

type codedError struct {
	code wire.Code
	err  error
}

func codedErrors() [3]codedError {
	return [...]codedError{{codeNotLeader, ErrNotLeader}, {codeBusy, ErrBusy}, {codeUnknownOutcome, ErrUnknownOutcome}}
}

// call makes a request of a group's replica on another node.
func (h *Host) call(ctx context.Context, node NodeID, service string, group GroupID, parts ...[]byte) ([]byte, error) {
	if h.network == nil {
		return nil, errAlone
	}
	answer, err := h.network.Exchange(ctx, node, wire.Service{Name: service, Group: uint32(group)}, parts...)
	if remote, ok := errors.AsType[*RemoteError](err); ok {
		for _, known := range codedErrors() {
			if remote.Code == known.code {
				return nil, known.err
			}
		}
	}
	return answer, err
}
