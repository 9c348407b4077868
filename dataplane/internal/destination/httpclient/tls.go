package httpclient

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/egress"
)

const maxTLSSessions = 4096

// tlsIdentity is the certificate that a target presents and the authorities that it trusts beyond
// the system's. Nil has neither.
type tlsIdentity struct {
	certificate *tls.Certificate
	authorities []*x509.Certificate
	// The digests of the settings stand for them in keys.
	certificateDigest, authoritiesDigest string
}

type tlsKey struct{ certificate, authorities string }

func newTLSIdentity(config *TargetConfig, u *URL) (*tlsIdentity, error) {
	hasCertificate := len(config.ClientCertificate) > 0 || len(config.ClientKey) > 0
	if !hasCertificate && len(config.RootCAs) == 0 {
		return nil, nil
	}
	identity := &tlsIdentity{}
	if hasCertificate {
		if _, err := parseCertificates(config.ClientCertificate); err != nil {
			return nil, &FieldError{"tls.client_certificate", err.Error()}
		}
		pair, err := tls.X509KeyPair(config.ClientCertificate, config.ClientKey)
		if err != nil {
			return nil, &FieldError{"tls.client_key", "must be the unencrypted PEM private key of client_certificate"}
		}
		if !u.destination.TLS {
			return nil, &FieldError{"tls.client_certificate", "cannot be presented over plain HTTP; use an https:// URL"}
		}
		identity.certificate, identity.certificateDigest = &pair, digest(config.ClientCertificate)
	}
	if len(config.RootCAs) > 0 {
		var err error
		if identity.authorities, err = parseCertificates(config.RootCAs); err != nil {
			return nil, &FieldError{"tls.ca_certificates", err.Error()}
		}
		identity.authoritiesDigest = digest(config.RootCAs)
	}
	return identity, nil
}

func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		// This field is shown to viewers, so a private key must not hide in it.
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("must hold only certificates, but has a %.32q block", block.Type)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("must be PEM text that starts with %q", "-----BEGIN CERTIFICATE-----")
	}
	return certificates, nil
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return string(sum[:])
}

func (id *tlsIdentity) key() tlsKey {
	if id == nil {
		return tlsKey{}
	}
	return tlsKey{id.certificateDigest, id.authoritiesDigest}
}

func (id *tlsIdentity) withoutCertificate() *tlsIdentity {
	if id == nil {
		return nil
	}
	return &tlsIdentity{authorities: id.authorities, authoritiesDigest: id.authoritiesDigest}
}

// config is built for each new connection: that is cheap beside a handshake, and keeps a copy of
// the system's roots out of every target.
func (id *tlsIdentity) config(d egress.Destination, sessions tls.ClientSessionCache) *tls.Config {
	config := newTLSConfig(d)
	config.ClientSessionCache = sessions
	if id == nil {
		return config
	}
	if id.certificate != nil {
		// Unlike Certificates, this presents it whichever issuers the server lists.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.certificate, nil }
	}
	if len(id.authorities) > 0 {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		for _, authority := range id.authorities {
			config.RootCAs.AddCert(authority)
		}
	}
	return config
}

func newTLSConfig(d egress.Destination) *tls.Config {
	return &tls.Config{
		ServerName: d.Host,
		NextProtos: []string{"http/1.1"},
		// A TLS 1.2 server that wants a client certificate on some paths only asks for it in a new
		// handshake after it has read the request, and may do so for each request. crypto/tls
		// refuses a server whose own certificate changes.
		Renegotiation: tls.RenegotiateFreelyAsClient,
		// Else a small request leaves as several records, with a write for each.
		DynamicRecordSizingDisabled: true,
	}
}

// sessionCache holds TLS sessions for resumption. A session carries the client certificate that
// it was made with, so they are kept apart exactly as connections are.
type sessionCache struct {
	shared tls.ClientSessionCache
	scope  string
}

func newSessionCache() sessionCache {
	return sessionCache{shared: tls.NewLRUClientSessionCache(maxTLSSessions)}
}

func (c sessionCache) of(key poolKey) sessionCache {
	return sessionCache{shared: c.shared, scope: key.digest()}
}

func (c sessionCache) Get(string) (*tls.ClientSessionState, bool) { return c.shared.Get(c.scope) }

func (c sessionCache) Put(_ string, session *tls.ClientSessionState) { c.shared.Put(c.scope, session) }
