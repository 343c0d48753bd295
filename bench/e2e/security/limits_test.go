package security_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/rpc"
	"github.com/penstock-rl/penstock/rpc/auth"
)

// mostBuffered is above what the kernel and gRPC's windows hold between two
// processes. A server that takes more from a client that reads nothing is
// queueing it without a bound.
const mostBuffered = 96 << 20

// sendUntilStalled reports whether the server stopped taking requests, or hung up.
func sendUntilStalled(send func() (int, error)) bool {
	for sent := 0; sent < mostBuffered; {
		n, err := send()
		if err != nil {
			return true
		}
		sent += n
	}
	return false
}

func TestAClientThatStopsReadingIsBoundedAndDelaysNoOne(t *testing.T) {
	const stall = 300 * time.Millisecond
	node := caller{}.start(t, 1, 10, rig.Options{Env: environment(auth.Secrets{})}).Nodes[0]
	for addr, request := range map[string]string{
		node.HTTP: "GET /admin/rules HTTP/1.1\r\nHost: localhost\r\n\r\n",
		node.RESP: "ECHO " + strings.Repeat("x", 1000) + "\r\n",
	} {
		conn, err := net.Dial("tcp", addr)
		must(t, err)
		defer conn.Close()
		requests := []byte(strings.Repeat(request, 100))
		if !sendUntilStalled(func() (int, error) {
			_ = conn.SetWriteDeadline(time.Now().Add(stall))
			return conn.Write(requests)
		}) {
			t.Errorf("%.20q: the node never stopped reading", request)
		}
	}

	checks, err := rpc.NewNodeClient(caller{}.grpc(t, node.GRPC)).Check(t.Context())
	must(t, err)
	batch := &rpc.CheckBatch{Limits: []*rpc.Limit{{RuleId: "unread", AdHoc: true, Capacity: 1, RefillTokens: 1, RefillPeriodNs: int64(time.Hour)}}}
	for range 1000 {
		batch.Operations = append(batch.Operations, &rpc.Operation{Key: []byte("k"), Cost: 1})
	}
	if !sendUntilStalled(func() (int, error) {
		// Send has no deadline. A stalled one ends with the test.
		sent := make(chan error, 1)
		go func() { sent <- checks.Send(batch) }()
		select {
		case err := <-sent:
			return proto.Size(batch), err
		case <-time.After(stall):
			return 0, os.ErrDeadlineExceeded
		}
	}) {
		t.Error("the check stream: the node never stopped reading")
	}

	// All three are still connected, and stuck.
	caller{}.spend(t, node, "other", 9)
	if reply, err := (caller{}).resp(node.RESP, "RL.CHECK other slow"); reply != "*3" {
		t.Errorf("the Redis door answered %q, %v", reply, err)
	}
	if d, err := (caller{}).limiter(t, node).Check(t.Context(), "other", "slow", 1); err != nil || d.Remaining != 7 {
		t.Errorf("the Go client got %+v, %v", d, err)
	}
}

func TestSizeLimitsAndConnectionCaps(t *testing.T) {
	t.Parallel()
	const most = 8
	node := caller{}.start(t, 1, 10, rig.Options{Env: environment(auth.Secrets{}), Args: []string{"--max-connections=8"}}).Nodes[0]
	must(t, caller{token: strings.Repeat("x", 100<<10)}.expect(t.Context(), node.HTTP, "GET /healthz", "", http.StatusRequestHeaderFieldsTooLarge, ""))

	for listener, addr := range map[string]string{"grpc": node.GRPC, "http": node.HTTP, "resp": node.RESP} {
		var conns []net.Conn
		for range most + 1 {
			conn, err := net.Dial("tcp", addr)
			must(t, err)
			conns = append(conns, conn)
		}
		_ = conns[most].SetReadDeadline(time.Now().Add(patience))
		if _, err := conns[most].Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: the connection past the cap read %v", listener, err)
		}
		for _, conn := range conns {
			conn.Close()
		}
		must(t, node.WaitFor(t.Context(), func(ctx context.Context) error {
			_, metrics, err := caller{}.http(ctx, node.HTTP, "GET /metrics", "")
			series := `penstock_listener_refused_connections_total{listener="` + listener + `"} `
			if err == nil && (!strings.Contains(metrics, series) || strings.Contains(metrics, series+"0\n")) {
				err = errors.New("no refusal was counted for " + listener)
			}
			return err
		}))
	}
	caller{}.spend(t, node, "k", 9)
}
