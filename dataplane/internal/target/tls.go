package target

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
)

// TLSIdentity is the certificate that a target presents and the authorities that it trusts beyond
// the system's. Nil has neither.
type TLSIdentity struct {
	Certificate *tls.Certificate
	Authorities []*x509.Certificate
	// These digests of the settings are part of a RouteKey.
	certificateDigest, authoritiesDigest string
}

func newTLSIdentity(config *Config, u *URL) (*TLSIdentity, error) {
	hasCertificate := len(config.ClientCertificate) > 0 || len(config.ClientKey) > 0
	if !hasCertificate && len(config.RootCAs) == 0 {
		return nil, nil
	}
	identity := &TLSIdentity{}
	if hasCertificate {
		if _, err := parseCertificates(config.ClientCertificate); err != nil {
			return nil, &FieldError{"tls.client_certificate", err.Error()}
		}
		pair, err := tls.X509KeyPair(config.ClientCertificate, config.ClientKey)
		if err != nil {
			return nil, &FieldError{"tls.client_key", "must be the unencrypted PEM private key of client_certificate"}
		}
		if !u.Destination.TLS {
			return nil, &FieldError{"tls.client_certificate", "cannot be presented over plain HTTP; use an https:// URL"}
		}
		identity.Certificate, identity.certificateDigest = &pair, digest(config.ClientCertificate)
	}
	if len(config.RootCAs) > 0 {
		var err error
		if identity.Authorities, err = parseCertificates(config.RootCAs); err != nil {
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

// WithoutCertificate returns an identity that trusts the same authorities and presents nothing.
func (id *TLSIdentity) WithoutCertificate() *TLSIdentity {
	if id == nil {
		return nil
	}
	return &TLSIdentity{Authorities: id.Authorities, authoritiesDigest: id.authoritiesDigest}
}
