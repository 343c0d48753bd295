package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Credentials are what the clients of a secure cluster need.
type Credentials struct {
	AdminToken, CheckToken string
	// TLS trusts the cluster's certificate, and presents it too.
	TLS *tls.Config
	// Env gives a penstock process the secrets and the certificate.
	Env []string
}

// newCredentials makes fresh secrets, and one certificate for loopback that is its own CA.
func newCredentials(dir string) (Credentials, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Credentials{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "penstock rig"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	certDER, errCert := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, errKey := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	if err := errors.Join(errCert, errKey, os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, keyPEM, 0o600)); err != nil {
		return Credentials{}, err
	}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	c := Credentials{
		AdminToken: rand.Text(),
		CheckToken: rand.Text(),
		TLS:        &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{{Certificate: [][]byte{certDER}, PrivateKey: key}}},
	}
	c.Env = []string{
		"PENSTOCK_CLUSTER_SECRET=" + rand.Text(),
		"PENSTOCK_ADMIN_TOKEN=" + c.AdminToken,
		"PENSTOCK_CHECK_TOKEN=" + c.CheckToken,
		"PENSTOCK_TLS_CERT=" + certFile,
		"PENSTOCK_TLS_KEY=" + keyFile,
		"PENSTOCK_TLS_CA=" + certFile,
	}
	return c, nil
}
