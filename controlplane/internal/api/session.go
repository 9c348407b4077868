package api

import (
	"context"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
)

// CheckSession returns an error unless this node knows that a dashboard session
// has not been signed out.
func (s *Server) CheckSession(session catalog.Session) error {
	if s.config.CaughtUp != nil {
		if err := s.config.CaughtUp(); err != nil {
			return connect.NewError(connect.CodeUnavailable, err.Error())
		}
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
