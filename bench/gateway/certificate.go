package gateway

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificate is a self-signed certificate for one IP address.
type Certificate struct {
	// PEM is what a client must trust.
	PEM []byte
	// Server presents the certificate, and Client trusts it alone.
	Server, Client *tls.Config

	key ed25519.PrivateKey
}

// NewCertificate makes a certificate that lasts for two days.
func NewCertificate(ip net.IP) (*Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		IPAddresses: []net.IP{ip},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	c := &Certificate{
		PEM:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encoded}),
		Server: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: private}}},
		Client: &tls.Config{RootCAs: x509.NewCertPool()},
		key:    private,
	}
	c.Client.RootCAs.AppendCertsFromPEM(c.PEM)
	return c, nil
}

// serveDataOverTLS has every node serve its data plane over TLS.
func (c *Cluster) serveDataOverTLS() error {
	certificate, err := NewCertificate(net.IPv4(127, 0, 0, 1))
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(certificate.key)
	if err != nil {
		return err
	}
	certFile, keyFile := filepath.Join(c.config.Dir, "data.crt"), filepath.Join(c.config.Dir, "data.key")
	c.DataTLS = certificate.Client
	c.config.Args = append([]string{"--data-tls-cert", certFile, "--data-tls-key", keyFile}, c.config.Args...)
	return errors.Join(
		os.WriteFile(certFile, certificate.PEM, 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
	)
}
