package dashboard

import (
	"errors"
	"net/http"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/form"
	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
)

// editor is a page that is one form.
type editor struct {
	Form               *form.Form
	Submit, Back, Etag string
}

// submit reads a posted form into message and calls save. It reports whether
// that went well; otherwise the form is to be shown, with any error in it.
func (v *visit) submit(inputs *form.Form, message proto.Message, save func() error) bool {
	if !v.posted() {
		return false
	}
	if err := inputs.Read(v.r.PostForm, message); err != nil {
		v.Problem, v.status = words.Sentence(err.Error()), http.StatusBadRequest
		return false
	}
	err := save()
	if err == nil {
		return true
	}
	v.noteError(err)
	if refusal, ok := errors.AsType[*connect.Error](err); ok && inputs.Blame(refusal.Message()) {
		v.Problem = words.Sentence(form.ErrUnreadable.Error())
	}
	return false
}

// etag is that of the object as the visitor first saw it.
func (v *visit) etag(current string) string {
	if v.posted() {
		return v.Typed("etag")
	}
	return current
}

func (v *visit) renderEditor(title string, allowed bool, content editor) error {
	if !allowed {
		return errReadOnly()
	}
	return v.render("editor", title, content)
}

// errReadOnly is shown in place of a form that the API would refuse.
func errReadOnly() error {
	return connect.NewError(connect.CodePermissionDenied, "your key may not make this change")
}

const nameHelp = "Letters, digits and - . _ ~"

func asOptions(values ...string) (options []form.Option) {
	for _, value := range values {
		options = append(options, form.Option{Value: value, Label: value})
	}
	return options
}

func retrySection(help string) form.Section {
	return form.Section{Title: "Retries", Help: help, Fields: []form.Field{
		{Path: "retry.preset", Label: "Preset"},
		{Path: "retry.max_attempts", Label: "Most attempts", Placeholder: "The preset's"},
		{Path: "retry.initial_delay", Label: "First delay", Placeholder: "30s"},
		{Path: "retry.schedule", Label: "Or every delay", Placeholder: "1m, 10m, 1h"},
		{Path: "retry.stop_statuses", Label: "Statuses that end a delivery", Placeholder: "400, 422", Help: "410 always does."},
	}}
}

func headersSection() form.Section {
	return form.Section{Title: "Headers and labels", Help: "Headers go with every delivery. Labels are your own notes.", Fields: []form.Field{
		{Path: "headers", Label: "Headers", Placeholder: "Authorization: Bearer …", Help: "One on each line. *** keeps a saved value.", Wide: true},
		{Path: "labels", Label: "Labels", Placeholder: "team=billing", Help: "One on each line.", Wide: true},
	}}
}
