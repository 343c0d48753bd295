package security_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/rpc/auth"
	"github.com/penstock-rl/penstock/rpc/auth/authtest"
)

// answering names the listeners of a server that talk to the caller.
func (c caller) answering(t *testing.T, s *rig.Server) string {
	var names []string
	if _, err := grpc_health_v1.NewHealthClient(c.grpc(t, s.GRPC)).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest)); err == nil {
		names = append(names, "grpc")
	}
	if c.expect(t.Context(), s.HTTP, "GET /healthz", "", http.StatusOK, "") == nil {
		names = append(names, "http")
	}
	if reply, _ := c.resp(s.RESP, "PING"); reply == "+PONG" {
		names = append(names, "resp")
	}
	return strings.Join(names, " ")
}

func TestMutualTLSWithOneCertificateAndANewCA(t *testing.T) {
	t.Parallel()
	// The certificate names no IP, though nodes dial each other by IP.
	const name, everything = "nodes.penstock.test", "grpc http resp"
	dir := t.TempDir()
	oldCA, newCA := authtest.NewCA(t), authtest.NewCA(t)
	files := oldCA.Issue(t, name).Write(t, dir, oldCA)
	env := append(environment(auth.Secrets{}), "PENSTOCK_TLS_CERT="+files.Cert, "PENSTOCK_TLS_KEY="+files.Key, "PENSTOCK_TLS_CA="+files.CA)
	before := caller{tls: oldCA.Client(name, oldCA.Issue(t, "app.test"))}
	after := caller{tls: newCA.Client(name, newCA.Issue(t, "app.test"))}
	cluster := before.start(t, 2, 10, rig.Options{Env: env})
	first := cluster.Nodes[0]

	binary, err := rig.Binary()
	must(t, err)
	sidecar := &rig.Server{Name: "sidecar", GRPC: rig.FreeAddr(t), HTTP: rig.FreeAddr(t), RESP: rig.FreeAddr(t)}
	probes, proxy := rig.FreeAddr(t), rig.FreeAddr(t)
	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()
	sidecar.Process = rig.NewProcess(t, rig.Command{Env: env, Args: []string{
		binary, "gateway", "--nodes", first.GRPC, "--grpc", sidecar.GRPC, "--http", sidecar.HTTP, "--resp", sidecar.RESP,
		"--probes", probes, "--listen", proxy, "--upstream", upstream.URL,
	}})
	must(t, sidecar.WaitFor(t.Context(), func(ctx context.Context) error {
		return caller{}.expect(ctx, probes, "GET /readyz", "", http.StatusOK, "")
	}))
	must(t, caller{}.expect(t.Context(), probes, "POST /v1/check", "{}", http.StatusNotFound, ""))

	for who, c := range map[string]caller{
		"no TLS":                   {},
		"no certificate":           {tls: oldCA.Client(name)},
		"another CA's certificate": {tls: oldCA.Client(name, newCA.Issue(t, "app.test"))},
	} {
		for _, server := range []*rig.Server{first, sidecar} {
			if got := c.answering(t, server); got != "" {
				t.Errorf("%s answers a client with %s on: %s", server.Name, who, got)
			}
		}
		if c.expect(t.Context(), proxy, "GET /", "", http.StatusNotFound, "") == nil {
			t.Errorf("the proxy answers a client with %s", who)
		}
	}
	for i, server := range []*rig.Server{first, cluster.Nodes[1], sidecar} {
		if got := before.answering(t, server); got != everything {
			t.Errorf("%s answers only on: %s", server.Name, got)
		}
		before.spend(t, server, "k", 9-i)
	}
	must(t, before.expect(t.Context(), proxy, "GET /", "", http.StatusNotFound, "page not found"))
	if d, err := before.limiter(t, first).Check(t.Context(), "k", "slow", 1); err != nil || d.Remaining != 6 {
		t.Errorf("the Go client got %+v, %v", d, err)
	}

	newCA.Issue(t, name).Write(t, dir, newCA)
	for _, server := range []*rig.Server{first, cluster.Nodes[1], sidecar} {
		must(t, server.WaitFor(t.Context(), func(ctx context.Context) error {
			return after.expect(ctx, server.HTTP, "GET /healthz", "", http.StatusOK, "")
		}))
		if old, renewed := before.answering(t, server), after.answering(t, server); old != "" || renewed != everything {
			t.Errorf("after the change, %s answers the old CA on %q and the new on %q", server.Name, old, renewed)
		}
	}
	// The node that stays must now dial with the new files, too.
	must(t, cluster.Nodes[1].Term(t.Context()))
	must(t, cluster.Nodes[1].Restart())
	after.settle(t, cluster.Nodes...)
	after.spend(t, cluster.Nodes[1], "k", 5)
}
