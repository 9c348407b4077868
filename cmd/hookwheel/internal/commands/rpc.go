package commands

import (
	"context"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// rpc calls one method of the control plane, in the session's project.
type rpc[Req, Res proto.Message] func(*session, Req) (Res, error)

// bind makes an rpc of a generated client's constructor and one of its methods.
func bind[Service any, Req, Res proto.Message](service func(*connect.Client) Service, method func(Service, context.Context, Req) (Res, error)) rpc[Req, Res] {
	return func(s *session, request Req) (response Res, err error) {
		setProject(request.ProtoReflect(), s.client.Project)
		err = s.client.Control(s.ctx, func(ctx context.Context, api *connect.Client) (err error) {
			response, err = method(service(api), ctx, request)
			return err
		})
		return response, err
	}
}

// setProject fills in a request's project, which ProjectService calls id.
func setProject(request protoreflect.Message, project string) {
	field := fieldOf(request, "project")
	if strings.Contains(string(request.Descriptor().Name()), "Project") {
		field = fieldOf(request, "id")
	}
	if field != nil && !request.Has(field) {
		request.Set(field, protoreflect.ValueOfString(project))
	}
}

// command makes a verb that calls the rpc and shows its answer.
func (call rpc[Req, Res]) command(v verb, present view[Res]) *cobra.Command {
	return newCommand(v, func(s *session, request Req) error {
		response, err := call(s, request)
		if err != nil {
			return err
		}
		return present.render(s, response)
	})
}

func newMessage[M proto.Message]() (message M) {
	return message.ProtoReflect().Type().New().Interface().(M)
}

func fieldOf(message protoreflect.Message, name string) protoreflect.FieldDescriptor {
	return message.Descriptor().Fields().ByTextName(name)
}
