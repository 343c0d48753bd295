package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/rpc/auth"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNodeWithRules(t *testing.T, args ...string) (shell, *rig.Cluster, *rig.Server) {
	sh := newShell(t)
	sh.write("rules.yaml", rulesFile)
	cluster := rig.NewCluster(t, rig.Config{})
	node, err := cluster.AddNode(rig.Options{Args: append(args, "--timeout=2s", "--rules", filepath.Join(sh.dir, "rules.yaml"))})
	must(t, err)
	return sh.with("PENSTOCK_SERVER=" + node.URL), cluster, node
}

func TestARequestThatBeatsReadinessGetsARealAnswer(t *testing.T) {
	t.Parallel()
	sh, _, node := startNodeWithRules(t)
	must(t, node.WaitListening(t.Context(), node.HTTP))
	sh.run("check sms alice", 0, `^allowed: 2 of 3 left`)
	sh.run("rules delete sms", 1, `file`)
	must(t, node.Term(t.Context()))
	if log := node.Log(); strings.Contains(log, "level=ERROR") {
		t.Errorf("a normal start and stop logged an error:\n%s", log)
	}
}

func TestReadinessGoesBeforeTheDoorsClose(t *testing.T) {
	t.Parallel()
	sh, cluster, first := startNodeWithRules(t)
	node, err := cluster.AddNode(rig.Options{Args: []string{"--drain-delay=1h", "--timeout=2s", "--rules", filepath.Join(sh.dir, "rules.yaml")}})
	must(t, err)
	must(t, cluster.WaitSettled(t.Context()))
	conn, err := grpc.NewClient(node.GRPC, auth.DialOptions("", nil)...)
	must(t, err)
	defer conn.Close()
	healthIs := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		must(t, node.WaitFor(t.Context(), func(ctx context.Context) error {
			reply, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "penstock.v1.Limiter"})
			if err == nil && reply.GetStatus() != want {
				err = fmt.Errorf("health is %v", reply.GetStatus())
			}
			return err
		}))
	}
	healthIs(grpc_health_v1.HealthCheckResponse_SERVING)
	leaving := sh.with("PENSTOCK_SERVER=" + node.URL)
	leaving.run("check sms alice", 0, `^allowed: 2 of 3 left`)

	node.Signal(syscall.SIGTERM)
	healthIs(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	leaving.run("ready", 1, `not ready`)
	leaving.run("check sms alice", 0, `^allowed: 1 of 3 left, full in \S+\n`)
	sh.run("check sms alice --server "+first.URL, 0, `^allowed: 0 of 3 left, full in \S+\n`)
	if status, _, err := node.Do(t.Context(), http.MethodGet, "/healthz", nil); status != http.StatusOK {
		t.Errorf("/healthz: %d, %v", status, err)
	}
	if err := node.Term(t.Context()); err == nil || node.Running() {
		t.Errorf("a second signal did not cut the stop short: %v", err)
	}
}

func TestAGatewayIsReadyWithCachedRulesAlone(t *testing.T) {
	t.Parallel()
	sh, cluster, node := startNodeWithRules(t)
	must(t, node.WaitReady(t.Context()))
	gateway, err := cluster.AddGateway(t.Context(), rig.Options{Args: []string{"--rules-cache", filepath.Join(sh.dir, "cache")}})
	must(t, err)
	must(t, gateway.Term(t.Context()))
	node.Kill()
	must(t, gateway.Restart())
	must(t, gateway.WaitReady(t.Context()))
	sh.run("check sms alice --server "+gateway.URL, 0, `^allowed: .*from the fallback`)
	sh.run("status --server "+gateway.URL, 1, `this is a gateway`)
}
