package provider

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// Starting from genuine requests, no change makes an event without the secret, or of another body.
func FuzzCheck(f *testing.F) {
	const secret, unknown = "the sender's secret", "what no sender knows"
	all := senders()
	var own, foreign []*Verifier
	var bodies []string
	for i, s := range all {
		r := s.send(secret, now(), event)
		own, foreign, bodies = append(own, s.verifier(f, secret)), append(foreign, s.verifier(f, unknown)), append(bodies, string(r.Body))
		f.Add(uint8(i), string(r.Headers), string(r.Query), string(r.Body))
	}
	f.Fuzz(func(t *testing.T, which uint8, headers, query, body string) {
		i := int(which) % len(all)
		isEvent := func(v *Verifier) bool {
			r := request(body)
			r.Headers, r.Query = header.Unfold(nil, []byte(headers)), []byte(query)
			reply, failure := v.Check(r)
			if failure != nil && (failure.Reason == passes || strings.Contains(failure.Detail, secret) || strings.Contains(failure.Detail, unknown)) {
				t.Fatalf("%s refuses with %+v", all[i].provider, failure)
			}
			if _, kept := header.Get(r.Headers, v.credential); kept {
				t.Fatalf("%s leaves its credential in %q", all[i].provider, r.Headers)
			}
			return reply == nil && failure == nil
		}
		// The fuzzer could come upon the constant.
		if isEvent(foreign[i]) && !strings.Contains(headers+body, unknown) {
			t.Errorf("%s accepted a request without its secret", all[i].provider)
		}
		if isEvent(own[i]) && !all[i].signsNoBody && body != bodies[i] {
			t.Errorf("%s accepted a body that was not signed", all[i].provider)
		}
	})
}
