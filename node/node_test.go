package node

import (
	"context"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-rl/penstock/ring"
	"github.com/penstock-rl/penstock/rpc"
	"github.com/penstock-rl/penstock/rpc/auth"
	"github.com/penstock-rl/penstock/rpc/stream"
)

// startCluster runs nodes in this process, and returns a client of each that is
// made of generated code alone, as one in another language would be.
func startCluster(ctx context.Context, t *testing.T, size int) (nodes []*Node, clients []rpc.NodeClient) {
	secrets := auth.Secrets{Admin: []string{"admin"}, Check: []string{"check"}}
	for i := range size {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		config := Config{Name: strconv.Itoa(i), Gossip: "127.0.0.1:0", GRPCAddr: l.Addr().String(), Replicas: 2, MaxMemory: MinMemory, Secrets: secrets}
		if i > 0 {
			config.Join = []string{nodes[0].GossipAddr()}
		}
		n, err := New(config)
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer(secrets.ServerOptions()...)
		n.Register(server)
		go func() { _ = server.Serve(stream.Split(l, n.ServeStream)) }()
		conn, err := grpc.NewClient(config.GRPCAddr, auth.DialOptions("check", nil)...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = conn.Close()
			_ = n.Close()
			server.Stop()
		})
		nodes, clients = append(nodes, n), append(clients, rpc.NewNodeClient(conn))
	}
	for _, n := range nodes {
		if !until(ctx, func() bool { s := n.status(); return s.Settled && s.Members == size }) {
			t.Fatalf("not settled: %+v", n.status())
		}
	}
	return nodes, clients
}

func TestCheckStreamOverGRPC(t *testing.T) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	nodes, clients := startCluster(ctx, t, 3)
	hourly := func(rule string, capacity int64) *rpc.Limit {
		return &rpc.Limit{RuleId: rule, Capacity: capacity, RefillTokens: 1, RefillPeriodNs: int64(time.Hour)}
	}
	limits := []*rpc.Limit{hourly("one", 1), hourly("ten", 10), hourly("", 1), {RuleId: "later", Kind: 9}}
	send := func(client rpc.NodeClient, operations ...*rpc.Operation) (*rpc.ResultBatch, error) {
		s, err := client.Check(ctx)
		if err != nil {
			return nil, err
		}
		_ = s.Send(&rpc.CheckBatch{Id: 7, TimeoutUs: 30e6, Limits: limits, Operations: operations})
		_ = s.CloseSend()
		return s.Recv()
	}
	// A busy machine can pause a node, which then asks to be tried again.
	check := func(t *testing.T, client rpc.NodeClient, operations ...*rpc.Operation) (results []*rpc.Result) {
		until(ctx, func() bool {
			reply, err := send(client, operations...)
			if results = reply.GetResults(); err != nil || reply.GetId() != 7 || len(results) != len(operations) {
				t.Fatalf("got %v, %v", reply, err)
			}
			return results[0].GetStatus() != rpc.Status_STATUS_NOT_SERVED
		})
		return results
	}

	t.Run("every node gives the owner's answer", func(t *testing.T) {
		for key := range 20 {
			allowed := 0
			for _, client := range clients {
				if check(t, client, &rpc.Operation{Key: []byte(strconv.Itoa(key)), Cost: 1})[0].GetStatus() == rpc.Status_STATUS_ALLOWED {
					allowed++
				}
			}
			if allowed != 1 {
				t.Errorf("key %d was allowed %d times", key, allowed)
			}
		}
		if nodes[0].status().Forwarded == 0 {
			t.Error("nothing was forwarded")
		}
	})

	t.Run("a bad operation spoils only its group", func(t *testing.T) {
		for i, client := range clients {
			key := []byte("mixed" + strconv.Itoa(i))
			cases := []struct {
				operation *rpc.Operation
				want      rpc.Status
			}{
				{&rpc.Operation{Key: key, Limit: 1, Cost: 1}, rpc.Status_STATUS_ALLOWED},
				{&rpc.Operation{Cost: 1}, rpc.Status_STATUS_BAD_KEY},
				{&rpc.Operation{Key: []byte(strings.Repeat("k", 1025)), Cost: 1}, rpc.Status_STATUS_BAD_KEY},
				{&rpc.Operation{Key: key, Limit: 1}, rpc.Status_STATUS_BAD_COST},
				{&rpc.Operation{Key: key, Limit: 1, Cost: 11}, rpc.Status_STATUS_COST_EXCEEDS_CAPACITY},
				{&rpc.Operation{Key: key, Limit: 2, Cost: 1}, rpc.Status_STATUS_BAD_RULE},
				{&rpc.Operation{Key: key, Limit: 3, Cost: 1}, rpc.Status_STATUS_BAD_LIMIT},
				{&rpc.Operation{Key: key, Limit: 99, Cost: 1}, rpc.Status_STATUS_BAD_LIMIT},
				{&rpc.Operation{Key: key, Limit: 1, Cost: 1, Verb: 256}, rpc.Status_STATUS_BAD_VERB},
				{&rpc.Operation{Key: key, Limit: 1, Verb: rpc.Verb_VERB_RESET}, rpc.Status_STATUS_FORBIDDEN},
				{&rpc.Operation{Key: key, Limit: 1, Cost: 1, Linked: true}, rpc.Status_STATUS_BAD_GROUP},
				{&rpc.Operation{Key: []byte("other"), Limit: 1, Cost: 1}, rpc.Status_STATUS_BAD_GROUP},
				{&rpc.Operation{Key: key, Cost: 1, Linked: true}, rpc.Status_STATUS_WITHHELD},
				{&rpc.Operation{Key: key, Limit: 1, Cost: 10}, rpc.Status_STATUS_REFUSED},
				{&rpc.Operation{Key: key, Limit: 1, Cost: 9}, rpc.Status_STATUS_ALLOWED},
			}
			var operations []*rpc.Operation
			for _, c := range cases {
				operations = append(operations, c.operation)
			}
			for j, got := range check(t, client, operations...) {
				if got.GetStatus() != cases[j].want {
					t.Errorf("node %d, operation %d: %v, want %v", i, j, got.GetStatus(), cases[j].want)
				}
			}
		}
	})

	t.Run("an oversized batch is refused whole", func(t *testing.T) {
		one := &rpc.Operation{Key: []byte("whole"), Cost: 1}
		many := make([]*rpc.Operation, 4097)
		for i := range many {
			many[i] = one
		}
		if _, err := send(clients[0], many...); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "4096") {
			t.Errorf("got %v", err)
		}
		if got := check(t, clients[0], one)[0]; got.GetStatus() != rpc.Status_STATUS_ALLOWED {
			t.Errorf("the bucket was charged: %v", got)
		}
	})

	t.Run("the table is sent only when it is new", func(t *testing.T) {
		view, err := clients[1].GetView(ctx, &rpc.GetViewRequest{})
		if err != nil || len(view.GetTable().GetNodes()) != 3 || len(view.GetTable().GetHolders()) != 2*ring.Partitions {
			t.Fatalf("got %d nodes, %v", len(view.GetTable().GetNodes()), err)
		}
		again, err := clients[2].GetView(ctx, &rpc.GetViewRequest{TableVersion: view.GetTableVersion()})
		if err != nil || again.GetTable() != nil {
			t.Fatalf("got the table again, or %v", err)
		}
	})
}

func TestANewNodeSaysThatItsRulesAreUnwritten(t *testing.T) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, clients := startCluster(ctx, t, 1)
	if view, err := clients[0].GetView(ctx, &rpc.GetViewRequest{}); !view.GetRulesUnwritten() {
		t.Errorf("the view does not say so (error: %v)", err)
	}
}
