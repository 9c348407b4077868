package api

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// This file is for the dashboard, which is a client in the same process.

// Transport reaches the services without the network, through the same interceptors as any call.
func (s *Server) Transport() connect.Transport { return connectinprocess.New(s.rpc) }

// Identify returns the key that has the given token, or the error that a call with it would get.
func (s *Server) Identify(token string) (*routing.Key, error) {
	key, err := s.config.Table.Authenticate(token, s.config.Clock.Now())
	switch {
	case err == nil:
		return key, nil
	case errors.Is(err, routing.ErrUnknownKey) && !s.config.Catalog.Initialized():
		return nil, connect.NewError(connect.CodeUnavailable, "this node has no configuration yet; try again shortly")
	}
	return nil, connect.NewError(connect.CodeUnauthenticated, err.Error())
}

// ServeRest gives a handler every path that the API does not use.
func (s *Server) ServeRest(handler http.Handler) { s.mux.Handle("/", handler) }

// ChargeSessionsBy has requests without an Authorization header charged to the key whose token
// the function finds in them. Call it before the server starts.
func (s *Server) ChargeSessionsBy(token func(*http.Request) string) { s.sessionToken = token }

// CheckSession returns an error unless this node knows that a dashboard session
// has not been signed out.
func (s *Server) CheckSession(session catalog.Session) error {
	if err := s.checkCaughtUp(); err != nil {
		return err
	}
	signedOut, err := s.config.Catalog.SignedOut(session)
	if signedOut {
		return connect.NewError(connect.CodeUnauthenticated, "this session has been signed out")
	}
	return s.publicError("CheckSession", err)
}

// SignOut ends a dashboard session on every node.
func (s *Server) SignOut(ctx context.Context, session catalog.Session) error {
	return s.publicError("SignOut", s.config.Catalog.SignOut(ctx, session))
}
