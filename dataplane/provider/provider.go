// Package provider verifies inbound webhooks, and knows what else each provider
// needs: its handshake, its reply, and where it puts an event's type and id. To
// add a provider, add an entry to the table in presets.go. The package is not
// for use outside Hookwheel.
package provider

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Request is an inbound request, with every part as it was sent.
type Request struct {
	Method []byte
	// Mount and SubPath make up the path; Query has no question mark.
	Mount, SubPath, Query []byte
	// Headers is a block of "Name: value\r\n" lines.
	Headers, Body []byte
	Arrival       time.Time

	// Host and PublicURL, which is the node's, hint at the URL that the sender called.
	Host      []byte
	PublicURL string
	// Credential is the digest of a password or token, or zero. Check moves it
	// here from Headers, so a request can be kept and checked again without it.
	Credential [sha256.Size]byte
}

// Reply is an answer that a provider expects.
type Reply struct {
	Status      int
	ContentType string
	Body        string
}

// Failure says why a request is refused. It contains no secret and nothing that
// the sender wrote, so it can be stored and shown to anyone.
type Failure struct {
	Reason hookwheelv1.RejectionReason
	Detail string
	// InHandshake says that the request is no event, and that its query may contain a credential.
	InHandshake bool
}

func missing(name string) *Failure {
	return &Failure{
		Reason: hookwheelv1.RejectionReason_REJECTION_REASON_MISSING_HEADER,
		Detail: "the header " + name + " is missing: check that the sender has a secret set, and that the channel names the right provider",
	}
}

func malformed(format string, args ...any) *Failure {
	return &Failure{Reason: hookwheelv1.RejectionReason_REJECTION_REASON_MALFORMED, Detail: fmt.Sprintf(format, args...)}
}

func wrongSecret(format string, args ...any) *Failure {
	return &Failure{Reason: hookwheelv1.RejectionReason_REJECTION_REASON_WRONG_SECRET, Detail: fmt.Sprintf(format, args...)}
}

func wrongSignature(name string) *Failure {
	return wrongSecret("%s matches no secret: the secret is wrong, or the request was changed on its way", name)
}

// scheme is a way of verifying that the sender knows a secret.
type scheme interface {
	verify(v *Verifier, r *Request) (match, *Failure)
}

// match is the result of a successful verification.
type match struct {
	key *key
	// signed is the time that the signature covers, if the preset has a tolerance.
	signed time.Time
}

// Verifier checks the requests of one channel. It is safe for concurrent use.
type Verifier struct {
	Preset
	keys        []*key
	verifyToken []byte // a digest, or nil
	publicURL   string
	// broken is set if the settings cannot be used. Every request is then refused.
	broken bool
}

// Check returns nil and nil for a genuine event, the reply for a handshake, or
// else why the request is refused. Either way it removes a password or token
// from r.Headers, in place.
func (v *Verifier) Check(r *Request) (*Reply, *Failure) {
	if v.credential != "" {
		r.takeCredential(v.credential)
	}
	if v.broken {
		return nil, &Failure{
			Reason: hookwheelv1.RejectionReason_REJECTION_REASON_CONFIGURATION,
			Detail: "this node cannot use the channel's verification settings: save them again, or upgrade the node",
		}
	}
	if v.unsignedHandshake != nil {
		if reply, failure := v.unsignedHandshake(v, r); reply != nil || failure != nil {
			return reply, failure
		}
	}
	matched, failure := v.scheme.verify(v, r)
	if failure == nil && v.tolerance > 0 {
		failure = v.checkAge(matched.signed, r.Arrival)
	}
	if failure != nil || v.signedHandshake == nil {
		return nil, failure
	}
	return v.signedHandshake(matched.key, r), nil
}

// checkAge counts in whole seconds, as most providers' times do.
func (v *Verifier) checkAge(signed, arrival time.Time) *Failure {
	age := arrival.Truncate(time.Second).Sub(signed.Truncate(time.Second))
	if age.Abs() <= v.tolerance {
		return nil
	}
	side := "before"
	if age < 0 {
		side = "after"
	}
	return &Failure{
		Reason: hookwheelv1.RejectionReason_REJECTION_REASON_STALE_TIMESTAMP,
		Detail: fmt.Sprintf("the signature matches, but is dated %s %s its arrival, and the tolerance is %s: check the clocks, or raise it", age.Abs(), side, v.tolerance),
	}
}

// takeCredential takes every header of that name out of the request, and notes the first.
func (r *Request) takeCredential(name string) {
	value, found := header.Get(r.Headers, name)
	if !found {
		return
	}
	r.Credential = credentialDigest(name, value)
	kept := r.Headers[:0]
	for line := range bytes.Lines(r.Headers) {
		if candidate, _, _ := bytes.Cut(line, []byte(":")); !header.Is(candidate, name) {
			kept = append(kept, line...)
		}
	}
	r.Headers = kept
}
