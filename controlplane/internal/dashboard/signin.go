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
	if !d.config.API.Allows(key, rpc.ProjectServiceGetProjectProcedure) {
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
	v.complain(err)
	return v.render("sign-in", "Sign in", nil)
}

func signOut(v *visit) error {
	v.setSessionCookie("", -time.Second)
	return v.redirect("/sign-in")
}

// askToSignIn leads back to the page afterwards. An action is not repeated.
func (v *visit) askToSignIn() error {
	if v.r.Method != http.MethodGet || v.r.URL.Path == projectsPath+"/" {
		return v.redirect("/sign-in")
	}
	return v.redirect("/sign-in?next=" + url.QueryEscape(v.r.URL.RequestURI()))
}
