// Package authtest makes certificates for Penstock's own tests.
package authtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/rpc/auth"
)

// Identity is a certificate and its key.
type Identity struct {
	tls.Certificate
	CertPEM, KeyPEM []byte
}

// NewCA returns a self-signed authority.
func NewCA(t testing.TB) Identity {
	return sign(t, nil, &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
}

// Issue signs a certificate for a DNS name or an IP. Without usages it serves
// both clients and servers.
func (id Identity) Issue(t testing.TB, name string, usages ...x509.ExtKeyUsage) Identity {
	template := &x509.Certificate{ExtKeyUsage: usages, DNSNames: []string{name}}
	if ip := net.ParseIP(name); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	return sign(t, &id, template)
}

func sign(t testing.TB, ca *Identity, template *x509.Certificate) Identity {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		signer = ca.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, public, signer.PrivateKey)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	id := Identity{
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	id.Certificate, err = tls.X509KeyPair(id.CertPEM, id.KeyPEM)
	check(t, err)
	return id
}

// Write saves the identity in dir, over any earlier one, and beside it the
// authorities to trust, if there are any.
func (id Identity) Write(t testing.TB, dir string, authorities ...Identity) auth.Files {
	t.Helper()
	files := auth.Files{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	check(t, os.WriteFile(files.Cert, id.CertPEM, 0o600))
	check(t, os.WriteFile(files.Key, id.KeyPEM, 0o600))
	var bundle []byte
	for _, ca := range authorities {
		bundle = append(bundle, ca.CertPEM...)
	}
	if len(bundle) > 0 {
		files.CA = filepath.Join(dir, "ca.pem")
		check(t, os.WriteFile(files.CA, bundle, 0o600))
	}
	return files
}

// Client returns a plain client configuration that trusts the authority, expects
// the name, and presents the identities.
func (id Identity) Client(name string, present ...Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: name}
	config.RootCAs.AddCert(id.Leaf)
	for _, own := range present {
		config.Certificates = append(config.Certificates, own.Certificate)
	}
	return config
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
