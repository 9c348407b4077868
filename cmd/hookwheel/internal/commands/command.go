// Package commands holds the client commands, a file for each noun.
//
// A verb is mostly data: the fields of its request that arguments and flags
// fill, the RPC to call, and how to show the answer to people. To add a noun,
// write a function like Key and add it to the root command.
package commands

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/client"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
)

// noun groups verbs, and gives them the flags that find the server.
func noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	command := connected(&cobra.Command{Use: name, Short: short})
	command.AddCommand(verbs...)
	return command
}

// connected adds the flags that a session needs. A command with no noun calls it itself.
func connected(command *cobra.Command) *cobra.Command {
	client.AddFlags(command.PersistentFlags())
	command.PersistentFlags().Bool("json", false, "print the API's JSON")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("project", completeNames("project")))
	return command
}

// verb describes a command that fills in one request.
type verb struct {
	// use is the name and then the arguments, such as "attempt DELIVERY [NUMBER]".
	use, short, example string
	// args has the request's field for each argument; nil means "id".
	args  []string
	flags []fields.Flag
	// check refuses a command line for what its fields cannot.
	check func(*session) error
	// confirm is a question about the first argument, asked only on a terminal.
	confirm string
}

// session is one run of a command.
type session struct {
	ctx     context.Context
	command *cobra.Command
	args    []string
	files   *input.Files
	fields  *fields.Set
	edits   fields.Edits
	client  *client.Client
	out     *show.Printer
	json    bool
}

func newSession(command *cobra.Command, args []string) *session {
	return &session{
		ctx: command.Context(), command: command, args: args,
		files: &input.Files{Stdin: command.InOrStdin()},
		out:   show.NewPrinter(command.OutOrStdout()),
		json:  command.Flag("json").Value.String() == "true",
	}
}

func (s *session) connect() (err error) {
	s.client, err = client.New(s.command.Flags(), s.files)
	s.out.Name = newNamer(s).name
	return err
}

// note tells a person something on standard error, after the output so far.
func (s *session) note(format string, args ...any) {
	_ = s.out.Flush() // The last Flush reports it.
	s.command.PrintErrln(show.Safe(fmt.Sprintf(format, args...)))
}

func (s *session) confirm(question string) error {
	if s.command.Flag("yes").Value.String() == "true" || !show.IsTerminal(s.command.InOrStdin()) || !show.IsTerminal(s.command.ErrOrStderr()) {
		return nil
	}
	s.command.PrintErr(show.Safe(question), " [y/N] ")
	answer, _ := bufio.NewReader(s.command.InOrStdin()).ReadString('\n') // No answer is a no.
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// newCommand makes the command for a verb. It reads the command line into a
// request, in PreRunE so that mistakes count as usage errors, and hands it to run.
func newCommand[Req proto.Message](v verb, run func(*session, Req) error) *cobra.Command {
	var s *session
	request := newMessage[Req]()
	command := &cobra.Command{Use: v.use, Short: v.short, Example: v.example, Args: v.checkArgs, ValidArgsFunction: v.completeArgs}
	set := fields.Bind(command, request.ProtoReflect().Descriptor(), v.flags)
	completeFlagNames(command)
	if v.confirm != "" {
		command.Flags().BoolP("yes", "y", false, "do not ask on a terminal")
	}
	command.PreRunE = func(command *cobra.Command, args []string) error {
		s = newSession(command, args)
		s.fields = set
		return v.read(s, request)
	}
	command.RunE = func(_ *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		if v.confirm != "" {
			if err := s.confirm(fmt.Sprintf(v.confirm, args[0])); err != nil {
				return err
			}
		}
		return errors.Join(run(s, request), s.out.Flush())
	}
	return command
}

func (v verb) placeholders() []string { return strings.Fields(v.use)[1:] }

func (v verb) checkArgs(command *cobra.Command, args []string) error {
	names := v.placeholders()
	switch {
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing: %s", names[len(args)], command.UseLine())
	case len(args) <= len(names):
		return nil
	case args[len(args)-1] == "true" || args[len(args)-1] == "false":
		return fmt.Errorf("too many arguments: a switch takes its value after an equals sign, as in --flag=%s", args[len(args)-1])
	}
	return fmt.Errorf("too many arguments: %s", command.UseLine())
}

func (v verb) read(s *session, request proto.Message) (err error) {
	for i, arg := range s.args {
		path := "id"
		if v.args != nil {
			path = v.args[i]
		}
		if err := fields.Assign(request, path, arg); err != nil {
			return fmt.Errorf("%s: %w", strings.Trim(v.placeholders()[i], "[]"), err)
		}
	}
	if s.edits, err = s.fields.Read(s.files); err != nil {
		return err
	}
	if err := s.edits.Apply(request); err != nil || v.check == nil {
		return err
	}
	return v.check(s)
}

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

// view shows an answer to people.
type view[Res proto.Message] func(*session, Res) error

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

func newMessage[M proto.Message]() (message M) {
	return message.ProtoReflect().Type().New().Interface().(M)
}

func fieldOf(message protoreflect.Message, name string) protoreflect.FieldDescriptor {
	return message.Descriptor().Fields().ByTextName(name)
}
