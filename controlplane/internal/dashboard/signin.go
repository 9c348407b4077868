package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	rpc "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// invitation is a link that signs one browser in.
type invitation struct {
	code  string
	issue func(context.Context) (token string, err error)
}

// Invite returns the path of a link that works once, on this node, in place of
// any earlier one. Whoever opens it is signed in with the key that issue gives.
func (d *Dashboard) Invite(issue func(context.Context) (token string, err error)) string {
	invited := &invitation{code: rand.Text(), issue: issue}
	d.invitation.Store(invited)
	return "/sign-in?code=" + invited.code
}

func (d *Dashboard) signInPage(v *visit) error {
	code := v.Typed("code")
	if code == "" {
		return v.render("sign-in", "Sign in", nil)
	}
	invited := d.invitation.Load()
	if invited == nil || subtle.ConstantTimeCompare([]byte(code), []byte(invited.code)) != 1 || !d.invitation.CompareAndSwap(invited, nil) {
		return refuseSignIn(v, connect.NewError(connect.CodeUnauthenticated, "this link is no longer valid: it works only once"))
	}
	token, err := invited.issue(v.ctx)
	if err != nil {
		d.invitation.CompareAndSwap(nil, invited)
		return err
	}
	return d.admit(v, token)
}

func (d *Dashboard) signIn(v *visit) error {
	return d.admit(v, strings.TrimSpace(v.r.PostForm.Get("key")))
}

func (d *Dashboard) admit(v *visit, token string) error {
	key, err := d.config.API.Identify(token)
	if err != nil {
		return refuseSignIn(v, err)
	}
	if !authz.Allows(key, rpc.ProjectServiceGetProjectProcedure) {
		return refuseSignIn(v, connect.NewError(connect.CodePermissionDenied, "this key can read nothing here: use an admin, operator or viewer key"))
	}
	v.setSessionCookie(d.sessions.seal(newSession(token)), sessionLifetime)
	return v.redirect(ownPage(v.Typed("next")))
}

// ownPage returns next if that is a page of the dashboard, or else the first page.
func ownPage(next string) string {
	parsed, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(path.Clean(parsed.Path), projectsPath+"/") {
		return projectsPath + "/"
	}
	return (&url.URL{Path: path.Clean(parsed.Path), RawQuery: parsed.RawQuery}).String()
}

func refuseSignIn(v *visit, err error) error {
	v.noteError(err)
	return v.render("sign-in", "Sign in", nil)
}

// signOut keeps the cookie if the session cannot be ended, so that the visitor can try again.
func (d *Dashboard) signOut(v *visit) error {
	current, ok := d.sessions.open(v.r)
	if !ok && v.r.URL.Path != signOutPath {
		// A browser sends the cookie only to paths under projectsPath.
		http.Redirect(v.w, v.r, signOutPath, http.StatusTemporaryRedirect)
		return nil
	}
	if ok {
		if err := d.end(v.ctx, current); err != nil {
			return connect.Errorf(connect.CodeUnavailable, "you may still be signed in, so go back and sign out again: %v", err)
		}
	}
	v.setSessionCookie("", -time.Second)
	return v.redirect("/sign-in")
}

func (d *Dashboard) end(ctx context.Context, current session) error {
	key, err := d.identify(current)
	switch {
	case connect.CodeOf(err) == connect.CodeUnauthenticated:
		return nil // It has ended already.
	case err != nil:
		return err
	}
	return d.config.API.SignOut(ctx, current.stored(key))
}

// askToSignIn leads back to the page afterwards. An action is not repeated.
func (v *visit) askToSignIn() error {
	if v.r.Method != http.MethodGet || v.r.URL.Path == projectsPath+"/" {
		return v.redirect("/sign-in")
	}
	return v.redirect("/sign-in?next=" + url.QueryEscape(v.r.URL.RequestURI()))
}
