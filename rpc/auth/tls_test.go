package auth_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-rl/penstock/rpc/auth"
	"github.com/penstock-rl/penstock/rpc/auth/authtest"
)

func load(t *testing.T, files auth.Files) *auth.Certificates {
	t.Helper()
	certs, err := auth.LoadCertificates(files, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return certs
}

// handshake returns the faults of both sides, as if the server were at addr.
func handshake(t *testing.T, client, server *tls.Config, addr string) error {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer near.Close()
	far, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() {
		err := tls.Server(far, server).Handshake()
		far.Close()
		served <- err
	}()
	err = tls.Client(near, auth.ClientTLS(client, addr)).Handshake()
	_, _ = io.Copy(io.Discard, near)
	return errors.Join(err, <-served)
}

func TestWhichServersAreAccepted(t *testing.T) {
	ca, other := authtest.NewCA(t), authtest.NewCA(t)
	own := ca.Issue(t, "nodes.test")
	for name, tc := range map[string]struct {
		server authtest.Identity
		names  []string
		want   bool
	}{
		"our own certificate":            {server: own, want: true},
		"a renewal of it":                {server: ca.Issue(t, "nodes.test"), want: true},
		"one for the IP that we dialled": {server: ca.Issue(t, "192.0.2.7"), want: true},
		"one for a name we were given":   {server: ca.Issue(t, "seed.test"), names: []string{"seed.test"}, want: true},
		"one for another IP":             {server: ca.Issue(t, "192.0.2.8")},
		"another service of the same CA": {server: ca.Issue(t, "billing.test")},
		"a client's certificate":         {server: ca.Issue(t, "nodes.test", x509.ExtKeyUsageClientAuth)},
		"our name from another CA":       {server: other.Issue(t, "nodes.test")},
	} {
		client := load(t, own.Write(t, t.TempDir(), ca)).Client(tc.names...)
		server := load(t, tc.server.Write(t, t.TempDir(), ca)).Server()
		if err := handshake(t, client, server, "192.0.2.7:7420"); (err == nil) != tc.want {
			t.Errorf("%s: error %v, want accepted = %v", name, err, tc.want)
		}
	}
}

func TestACAMakesTLSMutual(t *testing.T) {
	ca, other := authtest.NewCA(t), authtest.NewCA(t)
	own := ca.Issue(t, "nodes.test")
	oneWay, mutual := load(t, own.Write(t, t.TempDir())), load(t, own.Write(t, t.TempDir(), ca))
	for name, tc := range map[string]struct {
		client *tls.Config
		server *auth.Certificates
		want   bool
	}{
		"no CA, no client certificate": {ca.Client("nodes.test"), oneWay, true},
		"no CA, a node dials itself":   {oneWay.Client(), oneWay, true},
		"no client certificate":        {ca.Client("nodes.test"), mutual, false},
		"a stranger's":                 {ca.Client("nodes.test", other.Issue(t, "app.test")), mutual, false},
		"the CA's":                     {ca.Client("nodes.test", ca.Issue(t, "app.test")), mutual, true},
	} {
		if err := handshake(t, tc.client, tc.server.Server(), "127.0.0.1:7420"); (err == nil) != tc.want {
			t.Errorf("%s: error %v, want accepted = %v", name, err, tc.want)
		}
	}
}

func TestFilesAreReloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		oldCA, newCA := authtest.NewCA(t), authtest.NewCA(t)
		oldID, newID := oldCA.Issue(t, "nodes.test"), newCA.Issue(t, "nodes.test")
		files := oldID.Write(t, dir, oldCA)
		certs := load(t, files)
		server, client := certs.Server(), certs.Client()
		expect := func(when string, ca, id authtest.Identity, want bool) {
			t.Helper()
			time.Sleep(time.Second)
			inbound := handshake(t, ca.Client("nodes.test", id), server, "127.0.0.1:1")
			outbound := handshake(t, client, load(t, id.Write(t, t.TempDir(), ca)).Server(), "127.0.0.1:1")
			if (inbound == nil) != want || (outbound == nil) != want {
				t.Errorf("%s: inbound %v, outbound %v, want accepted = %v", when, inbound, outbound, want)
			}
		}
		expect("at first, the new CA", newCA, newID, false)
		if err := os.WriteFile(files.Cert, newID.CertPEM, 0o600); err != nil {
			t.Fatal(err)
		}
		expect("while the key is still the old one, the old CA", oldCA, oldID, true)
		newID.Write(t, dir, newCA)
		expect("afterwards, the new CA", newCA, newID, true)
		expect("afterwards, the old CA", oldCA, oldID, false)
	})
}

func TestUnusableFilesAreNamed(t *testing.T) {
	ca, other := authtest.NewCA(t), authtest.NewCA(t)
	good := ca.Issue(t, "nodes.test").Write(t, t.TempDir(), ca)
	stranger := other.Issue(t, "nodes.test").Write(t, t.TempDir(), ca)
	for want, files := range map[string]auth.Files{
		"go together":              {Cert: good.Cert},
		"no such file":             {Cert: good.Cert, Key: good.Key + ".missing"},
		"does not match":           {Cert: good.Cert, Key: stranger.Key},
		"holds no PEM certificate": {Cert: good.Cert, Key: good.Key, CA: good.Key},
		"unknown authority":        stranger,
		"clientAuth":               ca.Issue(t, "nodes.test", x509.ExtKeyUsageServerAuth).Write(t, t.TempDir(), ca),
	} {
		certs, err := auth.LoadCertificates(files, slog.New(slog.DiscardHandler))
		if err == nil {
			err = certs.CheckForNode()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
