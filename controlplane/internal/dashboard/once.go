package dashboard

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// Three things make an action happen once. It ends in a redirect, so a reload repeats only a GET. The script lets a
// form be sent only once at a time. And a node that gets the same form again answers as it did the first time, which
// this file does. The hidden input "once" differs each time that a form is opened, so doing a thing twice stays possible.

const (
	// submissionsPerKey bounds what is remembered, so that no key displaces another's.
	submissionsPerKey  = 64
	submissionLifetime = 10 * time.Minute
)

// submission is one posted form.
type submission struct {
	digest [sha256.Size]byte
	time   time.Time
	// ended is closed once location and cookies are set. The location is empty if the action failed.
	ended    chan struct{}
	location string
	cookies  []string
}

// submissions has each key's latest ones, oldest first.
type submissions struct {
	mutex sync.Mutex
	byKey map[ids.ID][]*submission
	swept time.Time
}

// begin returns the submission with the given digest, and whether it is new.
func (s *submissions) begin(key ids.ID, digest [sha256.Size]byte) (_ *submission, isNew bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now := time.Now()
	if now.Sub(s.swept) > submissionLifetime {
		s.swept = now
		maps.DeleteFunc(s.byKey, func(_ ids.ID, own []*submission) bool {
			return len(own) == 0 || now.Sub(own[len(own)-1].time) > submissionLifetime
		})
	}
	own := s.byKey[key]
	if i := slices.IndexFunc(own, func(earlier *submission) bool { return earlier.digest == digest }); i >= 0 {
		return own[i], false
	}
	if len(own) == submissionsPerKey {
		own = slices.Delete(own, 0, 1)
	}
	begun := &submission{digest: digest, time: now, ended: make(chan struct{})}
	s.byKey[key] = append(own, begun)
	return begun, true
}

// end remembers an answer that is a redirect. After any other, the form may be tried again.
func (s *submissions) end(key ids.ID, begun *submission, answer http.Header) {
	begun.location, begun.cookies = answer.Get("Location"), slices.Clone(answer.Values("Set-Cookie"))
	if begun.location == "" {
		s.mutex.Lock()
		s.byKey[key] = slices.DeleteFunc(s.byKey[key], func(other *submission) bool { return other == begun })
		s.mutex.Unlock()
	}
	close(begun.ended)
}

// Once is the value of the hidden input "once", and the request id of what its form asks of the API, which other
// nodes recognise too. A form that is shown again after an error keeps it, since the action may have happened anyway.
func (v *visit) Once() string { return cmp.Or(v.r.PostForm.Get("once"), rand.Text()) }

// once handles a posted form, unless the same one has been handled already.
func (v *visit) once(handle handler) error {
	if v.r.PostForm.Get("once") == "" {
		return handle(v)
	}
	all, digest := &v.dashboard.submissions, sha256.Sum256([]byte(v.r.URL.RequestURI()+" "+v.r.PostForm.Encode()))
	found, isNew := all.begin(v.Key.ID, digest)
	if isNew {
		defer all.end(v.Key.ID, found, v.w.Header())
		return handle(v)
	}
	select {
	case <-found.ended:
	case <-v.r.Context().Done():
		return nil // The visitor has gone.
	}
	if found.location == "" {
		return v.once(handle)
	}
	v.w.Header()["Set-Cookie"] = slices.Clone(found.cookies)
	return v.redirect(found.location)
}
