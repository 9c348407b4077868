package api

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// maskAnswers is the interceptor that passes every answer through package mask.
func (s *Server) maskAnswers(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		return next(ctx, spec, &maskedStream{ServerStream: stream, server: s, ctx: ctx})
	}
}

// maskedStream is the stream of one call. The handler has authorized the call by
// the time that it sends, so the look-ups here are not confined to channels.
type maskedStream struct {
	connect.ServerStream
	server  *Server
	ctx     context.Context
	request proto.Message
}

// Receive implements connect.ServerStream.
func (m *maskedStream) Receive(message any) error {
	m.request, _ = message.(proto.Message)
	return m.ServerStream.Receive(message)
}

// Send implements connect.ServerStream.
func (m *maskedStream) Send(message any) error {
	answer := message.(proto.Message)
	if !mask.CanHoldSecrets(answer) {
		return m.ServerStream.Send(answer)
	}
	reader := &mask.Reader{Trusted: authz.SeesSecrets(caller(m.ctx))}
	err := m.describeSource(reader)
	if err != nil {
		return err
	}
	known := make(map[string][]string) // A page of deliveries has few endpoints and channels.
	reader.SecretFields = func(delivery *hookwheelv1.Delivery) []string {
		pair := delivery.Endpoint + delivery.Channel
		if _, found := known[pair]; !found && err == nil {
			err = m.server.lookUp(m.ctx, delivery.Project, func(scope *catalog.Scope) error {
				known[pair] = slices.Concat(scope.HiddenOfEndpoint(delivery.Endpoint), scope.HiddenOfChannel(delivery.Channel))
				return nil
			})
		}
		return known[pair]
	}
	answer = proto.Clone(answer) // Parts of it may belong to stored records.
	if reader.Mask(answer); err != nil {
		return err
	}
	return m.ServerStream.Send(answer)
}

// describeSource tells reader where the stored request or attempt in the answer
// came from, if the answer has one.
func (m *maskedStream) describeSource(reader *mask.Reader) error {
	switch request := m.request.(type) {
	case *hookwheelv1.ListRejectionsRequest:
		if request.Channel == "" {
			return nil // That answer has no requests.
		}
		return m.server.lookUp(m.ctx, request.Project, func(scope *catalog.Scope) error {
			channel, err := scope.Channel(request.Channel)
			if err == nil {
				reader.Channel = scope.SecretsOfChannel(channel.Settings.Id)
			}
			return err
		})
	case *hookwheelv1.GetEventPayloadRequest:
		return m.describeEvent(reader, request.Project, request.Id)
	case *hookwheelv1.PreviewEndpointRequest:
		return m.describeEvent(reader, request.Project, request.Event)
	case *hookwheelv1.GetAttemptRequest:
		return m.describeDelivery(reader, request.Project, request.Delivery)
	}
	return nil
}

func (m *maskedStream) describeEvent(reader *mask.Reader, projectRef, event string) error {
	project, err := m.server.project(m.ctx, projectRef)
	if err != nil {
		return err
	}
	id, _ := ids.Event.Parse(event)
	found, err := m.server.config.Plane.History.EventWithoutStatus(m.ctx, query.Scope{Project: project.ID}, id)
	if err != nil {
		return err
	}
	reader.Public = []string{found.IdempotencyKey, found.Type}
	return m.describeChannel(reader, projectRef, found.Channel)
}

func (m *maskedStream) describeDelivery(reader *mask.Reader, projectRef, delivery string) error {
	project, err := m.server.project(m.ctx, projectRef)
	if err != nil {
		return err
	}
	history, scope := m.server.config.Plane.History, query.Scope{Project: project.ID}
	id, _ := ids.Delivery.Parse(delivery)
	if reader.Delivery, err = history.Delivery(m.ctx, scope, id); err != nil {
		return err
	}
	event, isEvent := ids.Event.Parse(reader.Delivery.Event)
	if reader.Trusted || !isEvent {
		return nil
	}
	stored, err := history.Payload(m.ctx, scope, event)
	if err != nil {
		return err
	}
	reader.Event = stored.Payload
	return m.describeChannel(reader, projectRef, reader.Delivery.Channel)
}

func (m *maskedStream) describeChannel(reader *mask.Reader, projectRef, id string) error {
	return m.server.lookUp(m.ctx, projectRef, func(scope *catalog.Scope) error {
		reader.Channel = scope.SecretsOfChannel(id)
		return nil
	})
}
