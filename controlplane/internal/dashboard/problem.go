package dashboard

import (
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/form"
	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
)

// invalid refuses one input, as the API does.
func invalid(input, format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, input+": "+fmt.Sprintf(format, args...))
}

func notFound(*visit) error {
	return connect.NewError(connect.CodeNotFound, "there is no page at this address")
}

// complain notes an error for the page that is rendered next.
func (v *visit) complain(err error) {
	refusal, ok := errors.AsType[*connect.Error](err)
	if !ok {
		if v.ctx.Err() == nil {
			v.dashboard.config.Logger.Error("a dashboard page failed", "page", v.r.Pattern, "error", err)
		}
		refusal = connect.NewError(connect.CodeInternal, "the page failed inside Hookwheel; the node's log has the cause")
	}
	v.Problem, v.status = words.Sentence(refusal.Message()), statusOf(refusal.Code())
	if refusal.Code() == connect.CodeAborted {
		v.Problem = "Someone changed this after you opened it, so nothing was saved. Open it again to see their change."
	}
}

func statusOf(code connect.Code) int {
	switch code {
	case connect.CodeInvalidArgument, connect.CodeOutOfRange:
		return http.StatusBadRequest
	case connect.CodeUnauthenticated:
		return http.StatusUnauthorized
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeNotFound:
		return http.StatusNotFound
	case connect.CodeAlreadyExists, connect.CodeAborted, connect.CodeFailedPrecondition:
		return http.StatusConflict
	case connect.CodeResourceExhausted:
		return http.StatusTooManyRequests
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// fail shows an error in place of a page.
func (v *visit) fail(err error) {
	v.complain(err)
	message := v.Problem
	v.Problem = ""
	if v.render("error", http.StatusText(v.status), message) != nil {
		http.Error(v.w, message, v.status)
	}
}

// orBackTo runs an action, and if that fails shows the page that offered it, with the cause.
func orBackTo(page, action handler) handler {
	return func(v *visit) error {
		err := action(v)
		if err == nil {
			return nil
		}
		v.complain(err)
		return page(v)
	}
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
	v.complain(err)
	if refusal, ok := errors.AsType[*connect.Error](err); ok && inputs.Blame(refusal.Message()) {
		v.Problem = words.Sentence(form.ErrUnreadable.Error())
	}
	return false
}

// editor is a page that is one form.
type editor struct {
	Form               *form.Form
	Submit, Back, Etag string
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

// errReadOnly spares a visitor a form that the API would refuse.
func errReadOnly() error {
	return connect.NewError(connect.CodePermissionDenied, "your key may not make this change")
}
