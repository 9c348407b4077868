package dashboard

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// This file has what templates ask of a visit: links, names, and what was typed.

// maxLookUps bounds the names that one page asks for. Beyond it, ids are shown.
const maxLookUps = 200

// ref is an object as a page names it. One that is gone, or hidden, has no Href.
type ref struct{ Name, Href string }

// Ref returns the name and the page of whatever has the given id.
func (v *visit) Ref(id string) ref {
	found, known := v.refs[id]
	if !known {
		found = v.lookUp(id)
		v.refs[id] = found
	}
	return found
}

func (v *visit) lookUp(id string) ref {
	kind, section := sectionOf(id)
	if section == "" {
		return ref{Name: id}
	}
	var name string
	var err error
	switch {
	case len(v.refs) >= maxLookUps:
	case kind == ids.Channel:
		var found *hookwheelv1.GetChannelResponse
		found, err = v.channels.GetChannel(v.ctx, &hookwheelv1.GetChannelRequest{Project: v.project, Id: id})
		name = found.GetChannel().GetName()
	case kind == ids.Endpoint:
		var found *hookwheelv1.GetEndpointResponse
		found, err = v.endpoints.GetEndpoint(v.ctx, &hookwheelv1.GetEndpointRequest{Project: v.project, Id: id})
		name = found.GetEndpoint().GetName()
	}
	if connect.CodeOf(err) == connect.CodeNotFound {
		return ref{Name: id}
	}
	if name == "" {
		name = id
	}
	return ref{name, v.Base + section + "/" + id}
}

// sectionOf returns where the page of an id is, if it has one.
func sectionOf(id string) (ids.Kind, string) {
	for kind, section := range map[ids.Kind]string{
		ids.Event: "/events", ids.Delivery: "/deliveries", ids.Job: "/jobs", ids.Replay: "/replays", ids.Channel: "/channels", ids.Endpoint: "/endpoints",
	} {
		if _, ok := kind.Parse(id); ok {
			return kind, section
		}
	}
	return "", ""
}

// names returns the names of channels or endpoints, which the API takes in place of their ids.
func (v *visit) names(objects []string) (names []string) {
	for _, id := range objects {
		names = append(names, v.Ref(id).Name)
	}
	return names
}

// Typed returns a parameter of the URL or of the posted form.
func (v *visit) Typed(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

// Link returns this page's address with some parameters, given as names and values, changed.
// Unless it is one of them, the list starts again.
func (v *visit) Link(changes ...string) string { return v.LinkTo(v.r.URL.Path, changes...) }

// LinkTo is Link for another page that takes the same parameters.
func (v *visit) LinkTo(page string, changes ...string) string {
	query := v.r.URL.Query()
	query.Del("page")
	query.Del("done")
	query.Del("result")
	for pair := range slices.Chunk(changes, 2) {
		query.Set(pair[0], pair[1])
	}
	return address(page, query)
}

// address leaves out the parameters that are empty.
func address(page string, query url.Values) string {
	for name, values := range query {
		if strings.Join(values, "") == "" {
			delete(query, name)
		}
	}
	return (&url.URL{Path: page, RawQuery: query.Encode()}).String()
}

// Filtered reports whether the URL narrows the list.
func (v *visit) Filtered() bool { return v.Link("live", "") != v.r.URL.Path }

// Path is the page's own, without parameters.
func (v *visit) Path() string { return v.r.URL.Path }

// Tab is what follows the object in the path, which may name it by id or by name.
func (v *visit) Tab() string { return path.Base(v.r.Pattern) }

// Section names the entry of the menu that this page is under.
func (v *visit) Section() string {
	parts := strings.Split(v.r.URL.Path, "/")
	const afterProject = 3
	switch {
	case v.r.PathValue("project") == "":
		return "projects"
	case len(parts) == afterProject:
		return "overview"
	}
	if noun, isNew := strings.CutPrefix(parts[afterProject], "new-"); isNew {
		return noun + "s"
	}
	return parts[afterProject]
}
