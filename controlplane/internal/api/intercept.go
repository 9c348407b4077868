package api

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

type callerKey struct{}

// caller returns the key that made the call.
func caller(ctx context.Context) *routing.Key { return ctx.Value(callerKey{}).(*routing.Key) }

// Actor returns who made a call, for services that are implemented elsewhere.
func Actor(ctx context.Context) catalog.Actor { return actorOf(caller(ctx)) }

// intercept runs before a request is read, so a caller with no key costs little.
func (s *Server) intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) (err error) {
		if needsNoKey(spec.Procedure) {
			return next(ctx, spec, stream)
		}
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
			err = s.publicError(spec.Procedure, err)
		}()
		if s.config.CaughtUp != nil {
			if err := s.config.CaughtUp(); err != nil {
				return connect.NewError(connect.CodeUnavailable, err.Error())
			}
		}
		key, err := s.authenticate(ctx)
		if err != nil {
			return err
		}
		if err := authorize(key, spec.Procedure); err != nil {
			return err
		}
		return next(context.WithValue(ctx, callerKey{}, key), spec, strictStream{stream})
	}
}

func (s *Server) authenticate(ctx context.Context) (*routing.Key, error) {
	info, _ := connect.CallInfoForServerContext(ctx)
	scheme, token, _ := strings.Cut(info.RequestHeader().Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		info.ResponseHeader().Set("WWW-Authenticate", "Bearer")
		return nil, connect.NewError(connect.CodeUnauthenticated, "an API key is needed, in the header `Authorization: Bearer KEY`")
	}
	key, err := s.Identify(strings.TrimSpace(token))
	if connect.CodeOf(err) == connect.CodeUnauthenticated {
		info.ResponseHeader().Set("WWW-Authenticate", "Bearer")
	}
	return key, err
}
