package provider

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	maxSecrets      = 2
	maxSecretBytes  = 1024
	maxSettingBytes = 256
	maxTolerance    = 24 * time.Hour
)

// SettingError names a wrong field of a Verification. It never contains a secret.
type SettingError struct{ Field, Problem string }

func refusal(field, format string, args ...any) *SettingError {
	return &SettingError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// New compiles a channel's verification. Along with an error it returns a
// Verifier that refuses every request.
func New(settings *hookwheelv1.Verification) (*Verifier, *SettingError) {
	preset, known := presets[settings.GetProvider()]
	v := &Verifier{Preset: preset, broken: true}
	if !known {
		return v, refusal("provider", "must be one of %s", strings.Join(Names(), ", "))
	}
	var err *SettingError
	if v.configure != nil {
		err = v.configure(&v.Preset, settings)
	}
	err = cmp.Or(v.checkFields(settings), err)
	if err == nil {
		err = cmp.Or(v.setKeys(settings.GetSecrets()), v.setTolerance(settings), v.setVerifyToken(settings), v.setPublicURL(settings))
	}
	v.broken = err != nil
	return v, err
}

// checkFields refuses a setting that would have no effect.
func (v *Verifier) checkFields(settings *hookwheelv1.Verification) *SettingError {
	message := settings.ProtoReflect()
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		name := fields.Get(i).TextName()
		if name != "provider" && name != "secrets" && name != "tolerance" && message.Has(fields.Get(i)) && !slices.Contains(v.settings, name) {
			return refusal(name, "is not a setting of provider %s", settings.GetProvider())
		}
	}
	if len(message.GetUnknown()) > 0 {
		return refusal("provider", "has settings from a newer version of Hookwheel")
	}
	return nil
}

func (v *Verifier) setKeys(secrets []string) *SettingError {
	if len(secrets) == 0 || len(secrets) > maxSecrets {
		return refusal("secrets", "must list 1 or %d secrets, not %d", maxSecrets, len(secrets))
	}
	for i, secret := range secrets {
		field := fmt.Sprintf("secrets[%d]", i)
		if err := checkSecret(field, secret); err != nil {
			return err
		}
		material := []byte(secret)
		if v.material != nil {
			var err error
			if material, err = v.material(secret); err != nil {
				return refusal(field, "%v", err)
			}
		}
		v.keys = append(v.keys, &key{material: material, newHash: v.newHash})
	}
	return nil
}

func checkSecret(field, secret string) *SettingError {
	switch {
	case secret == "" || len(secret) > maxSecretBytes:
		return refusal(field, "must have 1 to %d bytes, not %d", maxSecretBytes, len(secret))
	case secret != strings.TrimSpace(secret) || strings.ContainsFunc(secret, unicode.IsControl):
		return refusal(field, "has a line break or another control character in it, or white space around it, which is usually a slip in copying")
	}
	return nil
}

func (v *Verifier) setTolerance(settings *hookwheelv1.Verification) *SettingError {
	switch tolerance := settings.GetTolerance().AsDuration(); {
	case settings.Tolerance == nil:
	case v.tolerance == 0:
		return refusal("tolerance", "has no effect, since provider %s signs no time with these settings", settings.GetProvider())
	case tolerance < time.Second || tolerance > maxTolerance:
		return refusal("tolerance", "must be from 1s to 24h, not %s", tolerance)
	default:
		v.tolerance = tolerance
	}
	return nil
}

func (v *Verifier) setVerifyToken(settings *hookwheelv1.Verification) *SettingError {
	if settings.VerifyToken == nil {
		return nil
	}
	digest := sha256.Sum256([]byte(settings.GetVerifyToken()))
	v.verifyToken = digest[:]
	return checkSecret("verify_token", settings.GetVerifyToken())
}

func (v *Verifier) setPublicURL(settings *hookwheelv1.Verification) *SettingError {
	if settings.PublicUrl == nil {
		return nil
	}
	v.publicURL = strings.TrimRight(settings.GetPublicUrl(), "/")
	parsed, err := url.Parse(v.publicURL)
	// The ingest token must stay out of it, since viewers are shown it.
	if err != nil || len(v.publicURL) > maxSettingBytes || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		strings.ContainsAny(v.publicURL, "@?#") || strings.Contains(parsed.Path, "/in/") {
		return refusal("public_url", "must be the part of the ingest URL before /in/, such as https://hooks.example.com, in at most %d bytes", maxSettingBytes)
	}
	return nil
}

func configureHMAC(p *Preset, settings *hookwheelv1.Verification) *SettingError {
	s := &signedBody{header: settings.GetHeader(), prefix: settings.GetPrefix()}
	p.scheme = s
	switch cmp.Or(settings.GetAlgorithm(), "sha256") {
	case "sha256":
	case "sha512":
		p.hash = sha512.New
	case "sha1":
		p.hash = sha1.New
	default:
		return refusal("algorithm", "must be sha256, sha512 or sha1")
	}
	switch cmp.Or(settings.GetEncoding(), "hex") {
	case "hex":
		s.decode = hex.AppendDecode
	case "base64":
		s.decode = base64.StdEncoding.AppendDecode
	default:
		return refusal("encoding", "must be hex or base64")
	}
	if settings.TimestampHeader != nil {
		s.timeHeader, s.preamble, p.tolerance = settings.GetTimestampHeader(), []string{timePart, "."}, usualTolerance
		if err := checkHeader("timestamp_header", s.timeHeader); err != nil {
			return err
		}
	}
	return cmp.Or(checkHeader("header", s.header), checkPrefix(s.prefix))
}

func configureToken(p *Preset, settings *hookwheelv1.Verification) *SettingError {
	p.credential, p.material = settings.GetHeader(), tokenMaterial(settings.GetHeader(), settings.GetPrefix())
	return cmp.Or(checkHeader("header", p.credential), checkPrefix(settings.GetPrefix()))
}

func checkHeader(field, name string) *SettingError {
	if name == "" || len(name) > maxSettingBytes {
		return refusal(field, "must be the name of a header, such as X-Signature")
	}
	if err := header.Check(name, ""); err != nil {
		return refusal(field, "%v", err)
	}
	return nil
}

func checkPrefix(prefix string) *SettingError {
	if len(prefix) > maxSettingBytes || !header.ValidValue(prefix) || prefix != strings.TrimLeft(prefix, " \t") {
		return refusal("prefix", "must be the start of a header's value, such as sha256=, in at most %d bytes", maxSettingBytes)
	}
	return nil
}
