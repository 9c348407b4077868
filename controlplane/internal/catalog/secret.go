package catalog

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/controlplane/secretcheck"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/dataplane/signature"
)

const (
	defaultGrace = 24 * time.Hour
	maxGrace     = 30 * 24 * time.Hour
	// maxSecrets bounds the signatures on one attempt.
	maxSecrets = 4
)

// Rotation asks for a new signing secret.
type Rotation struct {
	// Secret is nil for a generated one.
	Secret *string
	// Grace is how long older secrets also sign; nil for the default.
	Grace *durationpb.Duration
}

// Rotated is the result of a Rotation.
type Rotated struct {
	Secret string
	// PreviousExpires is when the last older secret stops signing.
	PreviousExpires *timestamppb.Timestamp
}

// apply returns the secrets that sign after the rotation, newest first. One that
// is already in its grace period never gets longer, and past maxSecrets the
// oldest is dropped.
func (r Rotation) apply(old []*record.Secret, now time.Time) ([]*record.Secret, Rotated, error) {
	grace := defaultGrace
	if r.Grace != nil {
		grace = r.Grace.AsDuration()
	}
	if grace < 0 || grace > maxGrace {
		return nil, Rotated{}, invalid("grace_period", "must be from 0 to 30 days, not %v", grace)
	}
	text := signature.GenerateSecret()
	if r.Secret != nil {
		text = *r.Secret
	}
	if err := cmp.Or(secretcheck.Secret(text), signature.CheckSecret(text)); err != nil {
		return nil, Rotated{}, invalid("secret", "%v", err)
	}
	secrets := []*record.Secret{{Text: text}}
	for _, secret := range old {
		expires := now.Add(grace)
		if secret.ExpireTime != nil && secret.ExpireTime.AsTime().Before(expires) {
			expires = secret.ExpireTime.AsTime()
		}
		if secret.Text != text && expires.After(now) && len(secrets) < maxSecrets {
			secrets = append(secrets, &record.Secret{Text: secret.Text, ExpireTime: timestamppb.New(expires)})
		}
	}
	rotated := Rotated{Secret: text, PreviousExpires: timestamppb.New(now)}
	if len(secrets) > 1 {
		rotated.PreviousExpires = secrets[1].ExpireTime
	}
	return secrets, rotated, nil
}

// ProjectSecret reveals the secret that signs jobs, and audits that.
func (s *Scope) ProjectSecret() (string, error) {
	return s.project.Secrets[0].Text, s.audit("project.read_secret", s.project.Settings, nil)
}

// RotateProjectSecret replaces the secret that signs jobs.
func (s *Scope) RotateProjectSecret(rotation Rotation) (Rotated, error) {
	secrets, rotated, err := rotation.apply(s.project.Secrets, s.tx.now)
	if err != nil {
		return Rotated{}, err
	}
	s.project.Secrets = secrets
	return rotated, s.save(s.project, s.project.Settings, "project.rotate_secret", []string{"secret"})
}

// EndpointSecret reveals the secret that signs an endpoint's deliveries, and
// audits that.
func (s *Scope) EndpointSecret(ref string) (string, error) {
	endpoint, err := s.Endpoint(ref)
	if err != nil {
		return "", err
	}
	return endpoint.Secrets[0].Text, s.audit("endpoint.read_secret", endpoint.Settings, nil)
}

// RotateEndpointSecret replaces the secret that signs an endpoint's deliveries.
func (s *Scope) RotateEndpointSecret(ref string, rotation Rotation) (Rotated, error) {
	endpoint, err := s.Endpoint(ref)
	if err != nil {
		return Rotated{}, err
	}
	var rotated Rotated
	if endpoint.Secrets, rotated, err = rotation.apply(endpoint.Secrets, s.tx.now); err != nil {
		return Rotated{}, err
	}
	if err := routing.CheckEndpoint(endpointSource(endpoint), projectSource(s.project)); err != nil {
		return Rotated{}, err
	}
	return rotated, s.save(endpoint, endpoint.Settings, "endpoint.rotate_secret", []string{"secret"})
}
