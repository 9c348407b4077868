package httpclient

import (
	"context"
	"crypto/tls"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

// handshake makes the computing parts of a TLS handshake take turns. They come at its start and after
// each read, and end with the next read or write, so a recipient that stalls holds no turn.
type handshake struct {
	ctx     context.Context
	workers *fair.Workers
	owner   sched.Owner
	work    fair.Work
}

// HandshakeStatus describes the turns of TLS handshakes to an operator.
func (s *Sender) HandshakeStatus() sched.Status { return s.handshakes.Status() }

// secure puts TLS over a connection's stream.
func (c *call) secure(ctx context.Context, conn *conn, r target.Route, key target.RouteKey) error {
	d := r.URL.Destination
	h := &handshake{ctx: ctx, workers: c.sender.handshakes, owner: sched.Owner{Project: c.project, Channel: c.channel, Endpoint: d.Key()}}
	if err := h.resume(); err != nil {
		return err
	}
	conn.socket.handshake = h
	secured := tls.Client(conn.stream, tlsConfig(r.TLS, d, c.sender.sessions.of(key)))
	err := secured.HandshakeContext(ctx)
	h.work.End()
	conn.socket.handshake, conn.stream = nil, secured
	return err
}

func (h *handshake) resume() (err error) {
	h.work, err = h.workers.Begin(h.ctx, h.owner)
	return err
}

func (s *pollable) readInHandshake(p []byte) (int, error) {
	s.handshake.work.End()
	n, err := s.Conn.Read(p)
	if err != nil {
		return n, err
	}
	if err := s.handshake.resume(); err != nil {
		return 0, err
	}
	return n, nil
}
