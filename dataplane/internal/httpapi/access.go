package httpapi

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

const defaultProject = "default"

// allow admits a key that may take an action, and settles the project.
func (s *Server) allow(a *admission, h *fasthttp.RequestHeader, action authz.Action) *refusal {
	token, ok := bearerToken(h.Peek(fasthttp.HeaderAuthorization))
	if !ok {
		return refuse(fasthttp.StatusUnauthorized, "an API key is required: send it as Authorization: Bearer KEY")
	}
	a.token = string(token)
	key, err := s.config.Table.Authenticate(a.token, s.config.Clock.Now())
	if err != nil {
		return s.unlessBehind(refuse(fasthttp.StatusUnauthorized, "%v", err))
	}
	if err := authz.Check(key, action); err != nil {
		return forbidden("%v", err)
	}
	a.key = key
	return s.chooseProject(a)
}

func bearerToken(authorization []byte) ([]byte, bool) {
	scheme, token, _ := bytes.Cut(authorization, []byte(" "))
	token = bytes.TrimSpace(token)
	return token, len(token) > 0 && bytes.EqualFold(scheme, []byte("Bearer"))
}

func (s *Server) chooseProject(a *admission) *refusal {
	ref, r := projectParameter(a.query)
	if r != nil {
		return r
	}
	if ref == "" && a.key.Project.IsZero() {
		ref = defaultProject
	}
	if ref == "" {
		a.project = s.config.Table.Project(a.key.Project)
	} else {
		a.project = s.config.Table.FindProject(ref)
	}
	// Another project gets the answer of one that does not exist.
	if a.project == nil || !authz.SeesProject(a.key, a.project.ID) {
		return s.unlessBehind(notFound("project %s not found", quote(ref)))
	}
	return nil
}

// projectParameter refuses any other parameter, since ignoring a misspelt
// ?project= would put an event into the wrong project.
func projectParameter(query []byte) (string, *refusal) {
	if len(query) == 0 {
		return "", nil
	}
	var parameters fasthttp.Args
	parameters.ParseBytes(query)
	for name := range parameters.All() {
		if string(name) != "project" {
			return "", invalid("unknown query parameter %s: the only one is project", quote(name))
		}
	}
	if parameters.Len() > 1 {
		return "", invalid("the query parameter project is given more than once")
	}
	return string(parameters.Peek("project")), nil
}

// findChannel gives one answer for a channel that does not exist and for one
// that the request's key does not reach.
func (s *Server) findChannel(a *admission, ref string) (*routing.Channel, *refusal) {
	channel, confinement := s.config.Table.FindChannel(a.project.ID, ref), authz.Of(a.key)
	switch {
	case channel != nil && confinement.Reaches(channel.ID):
		return channel, nil
	case confinement.Confined():
		return nil, s.unlessBehind(notFound("channel %s not found among those that this key is confined to", quote(ref)))
	}
	return nil, s.unlessBehind(notFound("channel %s not found in project %s", quote(ref), quote(a.project.Name)))
}

// publishChannel returns a channel that the request's key may publish to.
func (s *Server) publishChannel(a *admission, ref string) (*routing.Channel, *refusal) {
	channel, r := s.findChannel(a, ref)
	switch {
	case r != nil:
		return nil, r
	case channel.System:
		return nil, forbidden("channel %s carries only Hookwheel's own notifications", quote(ref))
	}
	return channel, nil
}

// unlessBehind replaces a refusal for something unknown while the node is not
// ready. Its table may then be out of date, and senders do not retry a 4xx.
func (s *Server) unlessBehind(r *refusal) *refusal {
	if err := s.config.Store.Ready(); err != nil {
		return unavailable("%s, but this node is not ready and may be out of date: %v", r.message, err)
	}
	return r
}
