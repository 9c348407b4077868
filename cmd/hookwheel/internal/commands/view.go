package commands

import (
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
)

// view shows an answer to people.
type view[Res proto.Message] func(*session, Res) error

// render shows the answer, as JSON if that was asked for.
func (present view[Res]) render(s *session, response Res) error {
	if s.json {
		return s.out.JSON(response)
	}
	return present(s, response)
}

// object is the view of an answer whose first field is the object.
func object[Res proto.Message](s *session, response Res) error {
	message := response.ProtoReflect()
	s.out.Fields(message.Get(message.Descriptor().Fields().Get(0)).Message().Interface())
	return nil
}

// section adds a table to a view, if it has rows.
func section[M proto.Message](s *session, rows []M, columns []show.Column[M]) {
	if len(rows) > 0 {
		s.out.Line("")
		show.Table(s.out, rows, columns)
	}
}

// done is the view that only says what happened to the first argument.
func done[Res proto.Message](format string) view[Res] {
	return func(s *session, _ Res) error {
		s.out.Line(format, s.args[0])
		return nil
	}
}
