package catalog

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// declaring returns a request for one object, of which the given fields are secret.
func declaring(t *testing.T, list, fields string, secrets ...string) *hookwheelv1.ApplyConfigRequest {
	request := &hookwheelv1.ApplyConfigRequest{Config: new(hookwheelv1.Config)}
	must(t, protojson.Unmarshal(fmt.Appendf(nil, `{"version": 1, %q: [{"name": "a", %s}]}`, list, fields), request.Config))
	for _, field := range secrets {
		request.SecretFields = append(request.SecretFields, list+"[0]."+field)
	}
	return request
}

// apply returns the plan's lines, and the audit entries that were added, in order of action.
func (f *fixture) apply(request *hookwheelv1.ApplyConfigRequest) (plan, audited []string) {
	f.t.Helper()
	f.clock.Advance(time.Second)
	var response *hookwheelv1.ApplyConfigResponse
	f.change(func(s *Scope) (err error) {
		response, err = s.Apply(f.t.Context(), request, Leftovers{})
		return err
	})
	if len(response.Changes)+int(response.Unchanged) != 1 {
		f.t.Errorf("one object was counted as %v", response)
	}
	for _, change := range response.Changes {
		plan = append(plan, change.Action.String())
		for _, field := range change.Fields {
			plan = append(plan, fmt.Sprintf("%s: %s -> %s", field.Field, field.Before, field.After))
		}
	}
	f.change(func(s *Scope) error {
		for _, entry := range s.AuditEntries(Period{Since: f.clock.Now(), Size: 10}, nil).Items {
			audited = append(audited, fmt.Sprint(entry.Action, " ", entry.Fields))
		}
		return nil
	})
	slices.Sort(audited)
	return plan, audited
}

// object returns the stored record of the one that declaring names.
func (f *fixture) object() (stored proto.Message, etag string, marks []string) {
	f.t.Helper()
	f.change(func(s *Scope) error {
		if channel, err := s.Channel("a"); err == nil {
			stored, etag, marks = channel, channel.Settings.Etag, channel.Provenance.GetSecretFields()
			return nil
		}
		endpoint, err := s.Endpoint("a")
		stored, etag, marks = endpoint, endpoint.GetSettings().GetEtag(), endpoint.GetProvenance().GetSecretFields()
		return err
	})
	return stored, etag, marks
}

// signingSecret is empty for a channel.
func signingSecret(stored proto.Message) string {
	if endpoint, ok := stored.(*record.Endpoint); ok {
		return endpoint.Secrets[0].Text
	}
	return ""
}

func (f *fixture) wantNoChanges(request *hookwheelv1.ApplyConfigRequest) {
	f.t.Helper()
	before, _, _ := f.object()
	if plan, audited := f.apply(request); plan != nil || audited != nil {
		f.t.Errorf("planned %q and audited %q, want nothing", plan, audited)
	}
	if after, _, _ := f.object(); !proto.Equal(before, after) {
		f.t.Errorf("the record changed from %v to %v", before, after)
	}
}

const (
	hushURL    = `"url": "https://receiver.test/hush"`
	hushHeader = `"headers": {"X-A": "hush"}`
)

func TestApplyReportsAndAuditsWhatItHidesOrShows(t *testing.T) {
	const otherURL = `"url": "https://receiver.test/other"`
	endpoint := func(fields string, secrets ...string) *hookwheelv1.ApplyConfigRequest {
		return declaring(t, "endpoints", fields, secrets...)
	}
	for name, c := range map[string]struct {
		first, second        *hookwheelv1.ApplyConfigRequest
		plan, audited, marks []string
	}{
		"shown": {
			first: endpoint(hushURL, "url"), second: endpoint(hushURL),
			plan:    []string{"url: *** -> (the same value, not hidden)"},
			audited: []string{"endpoint.unhide [url]"},
		},
		"hidden": {
			first: endpoint(hushURL), second: endpoint(hushURL, "url"),
			plan:    []string{"url: (the same value, not hidden) -> ***"},
			audited: []string{"endpoint.hide [url]"}, marks: []string{"url"},
		},
		"shown with a new value": {
			first: endpoint(hushURL, "url"), second: endpoint(otherURL),
			plan:    []string{"url: *** -> (another value, not hidden)"},
			audited: []string{"endpoint.unhide [url]", "endpoint.update [url]"},
		},
		"hidden with a new value": {
			first: endpoint(otherURL), second: endpoint(hushURL, "url"),
			plan:    []string{"url: (another value, not hidden) -> ***"},
			audited: []string{"endpoint.hide [url]", "endpoint.update [url]"}, marks: []string{"url"},
		},
		"both, beside another change": {
			first: endpoint(hushURL+","+hushHeader, "url"), second: endpoint(hushURL+","+hushHeader+`, "timeout": "5s"`, "headers.X-A"),
			plan:    []string{"headers.X-A: (the same value, not hidden) -> ***", "timeout:  -> 5s", "url: *** -> (the same value, not hidden)"},
			audited: []string{"endpoint.hide [headers.X-A]", "endpoint.unhide [url]", "endpoint.update [timeout]"}, marks: []string{"headers.X-A"},
		},
		"added": {
			first: endpoint(hushURL), second: endpoint(hushURL+","+hushHeader, "headers.X-A"),
			plan:    []string{"headers.X-A:  -> ***"},
			audited: []string{"endpoint.update [headers]"}, marks: []string{"headers.X-A"},
		},
		"removed": {
			first: endpoint(hushURL+","+hushHeader, "headers.X-A"), second: endpoint(hushURL),
			plan:    []string{"headers.X-A: *** -> "},
			audited: []string{"endpoint.update [headers]"},
		},
		"of a channel": {
			first: declaring(t, "channels", hushHeader, "headers.X-A"), second: declaring(t, "channels", hushHeader),
			plan:    []string{"headers.X-A: *** -> (the same value, not hidden)"},
			audited: []string{"channel.unhide [headers.X-A]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if _, audited := f.apply(c.first); len(audited) != 1 {
				t.Errorf("creating audited %q, want one entry", audited)
			}
			old, oldEtag, _ := f.object()
			oldSecret := signingSecret(old)
			plan, audited := f.apply(c.second)
			if want := append([]string{"CONFIG_ACTION_UPDATE"}, c.plan...); !slices.Equal(plan, want) {
				t.Errorf("plan = %q, want %q", plan, want)
			}
			if !slices.Equal(audited, c.audited) {
				t.Errorf("audited %q, want %q", audited, c.audited)
			}
			if _, etag, marks := f.object(); etag == oldEtag || !slices.Equal(marks, c.marks) {
				t.Errorf("etag %s -> %s with marks %q, want a new one with %q", oldEtag, etag, marks, c.marks)
			}
			if saved, _, _ := f.object(); signingSecret(saved) != oldSecret {
				t.Errorf("the signing secret changed from %q to %q", oldSecret, signingSecret(saved))
			}
			f.wantNoChanges(c.second)
		})
	}
}

func TestApplyWritesNothingIfAReaderWouldSeeTheSame(t *testing.T) {
	const credential = hushURL + `, "headers": {"Authorization": "hush"}`
	const verification = `"verification": {"provider": "meta", "secrets": ["hush"]%s}`
	for name, requests := range map[string][2]*hookwheelv1.ApplyConfigRequest{
		"the mask":               {declaring(t, "endpoints", hushURL, "url"), declaring(t, "endpoints", `"url": "***"`)},
		"a credential, marked":   {declaring(t, "endpoints", credential), declaring(t, "endpoints", credential, "headers.Authorization")},
		"a credential, unmarked": {declaring(t, "endpoints", credential, "headers.Authorization"), declaring(t, "endpoints", credential)},
		"a credential, left out": {
			declaring(t, "channels", fmt.Sprintf(verification, `, "verify_token": "hush"`), "verification.verify_token"),
			declaring(t, "channels", fmt.Sprintf(verification, "")),
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.apply(requests[0])
			f.wantNoChanges(requests[1])
		})
	}
	t.Run("an export, after a marked field was cleared", func(t *testing.T) {
		f := newFixture(t)
		f.apply(declaring(t, "endpoints", hushURL+","+hushHeader, "url", "headers.X-A"))
		exported := new(hookwheelv1.ApplyConfigRequest)
		f.change(func(s *Scope) error {
			_, err := s.UpdateEndpoint("a", Edit[*hookwheelv1.Endpoint]{Set: new(hookwheelv1.Endpoint), Clear: []string{"headers"}})
			exported.Config = s.Export("")
			return err
		})
		f.wantNoChanges(exported)
	})
}
