package doors

import (
	"slices"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/rpc/auth"
)

func dialEnvoyService(t *testing.T, server *rig.Server) rls.RateLimitServiceClient {
	conn, err := grpc.NewClient(server.GRPC, auth.DialOptions(token, nil)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return rls.NewRateLimitServiceClient(conn)
}

// passes asks as Envoy would, and checks that exactly the refusals say when to retry.
func passes(t *testing.T, service rls.RateLimitServiceClient, user, path string) bool {
	t.Helper()
	resp, err := service.ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
		Domain: "edge",
		Descriptors: []*common.RateLimitDescriptor{
			{Entries: []*common.RateLimitDescriptor_Entry{{Key: "user", Value: user}, {Key: "path", Value: path}}},
		},
	})
	refused := resp.GetOverallCode() == rls.RateLimitResponse_OVER_LIMIT
	told := slices.ContainsFunc(resp.GetResponseHeadersToAdd(), func(h *core.HeaderValue) bool { return h.GetKey() == "Retry-After" })
	if err != nil || refused != told {
		t.Fatalf("got %v, %v", resp, err)
	}
	return !refused
}

func envoyDoor(t *testing.T, server *rig.Server) door {
	service := dialEnvoyService(t, server)
	return door{name: "envoy", send: func(t *testing.T, user string, n int) (passed int) {
		for range n {
			if passes(t, service, user, "/api/items?page=2") {
				passed++
			}
		}
		return passed
	}}
}

func envoyInAnOutage(t *testing.T, sidecar *rig.Server) {
	service := dialEnvoyService(t, sidecar)
	if passes(t, service, "outage", "/pay") {
		t.Error("a rule that fails closed passed")
	}
	if !passes(t, service, "outage", "/api/items") {
		t.Error("a rule that fails open refused")
	}
}
