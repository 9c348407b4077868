package httpapi

import (
	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/internal/telemetry"
	"github.com/hookwheel/hookwheel/sched"
)

// beginSpan traces an admitted submission. Strangers cannot make spans.
func (s *Server) beginSpan(x *exchange) {
	if x.route.kind != telemetry.Other {
		x.span = s.config.Tracer.Accept(x.route.path, &x.http.Request.Header, x.http.Time())
	}
}

// observe counts a request once its answer is written.
func (s *Server) observe(x *exchange) {
	status := x.http.Response.StatusCode()
	x.span.Answer(status)
	s.count(x.route, x.http, status)
}

// observeUnhandled counts a request that was refused before the handler.
func (s *Server) observeUnhandled(ctx *fasthttp.RequestCtx, status int) {
	path, _ := splitTarget(ctx.Request.Header.RequestURI())
	var a admission
	s.findRoute(path, &a)
	s.count(a.route, ctx, status)
}

func (s *Server) count(r *route, ctx *fasthttp.RequestCtx, status int) {
	if r == nil {
		s.config.Meter.Answered(telemetry.Other, status, ctx.Time())
	} else if !r.probe {
		s.config.Meter.Answered(r.kind, status, ctx.Time())
	}
}

// ConnectionStatus describes the connections to an operator.
func (s *Server) ConnectionStatus() sched.Status { return s.conns.status() }

// BufferStatus describes the memory for bodies to an operator.
func (s *Server) BufferStatus() sched.Status { return s.buffers.status() }

// RefusalStatus describes the turns of refusals to an operator.
func (s *Server) RefusalStatus() sched.Status { return s.refusals.Status() }
