// Package doors tests Penstock's doors with the real clients and proxies that
// call them, against real nodes.
package doors

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/bucket/rule"
)

const (
	limit = 12
	// rate refills nothing while a test runs.
	rate  = "1/day"
	token = "the-check-token-of-this-test"
)

// setup is three nodes, one of which will be killed, and a sidecar for the proxies.
type setup struct {
	*rig.Cluster
	victim, sidecar *rig.Server
	holders         func(clientKey string) []*rig.Server
	keys            int
}

func newSetup(t *testing.T) *setup {
	options := rig.Options{
		Args: []string{"--timeout", "2s", "--trusted-proxies", "127.0.0.1/32", "--attribute-header", "user=X-User"},
		Env:  []string{"PENSTOCK_CHECK_TOKEN=" + token},
	}
	s := &setup{Cluster: rig.NewCluster(t, rig.Config{Nodes: 3, RESP: true, Options: options, Rules: []rule.Rule{
		{ID: "api", Capacity: limit, Rate: rate, KeyBy: []string{"user"}, Match: rule.Match{"path": rule.Is("/api/*")}},
		{ID: "pay", Capacity: limit, Rate: rate, KeyBy: []string{"user"}, Match: rule.Match{"path": rule.Is("/pay")}, OnFailure: rule.FailClosed},
	}})}
	var err error
	if s.sidecar, err = s.AddGateway(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	s.victim, s.holders = s.Nodes[2], s.Placement()
	return s
}

// client returns a loopback address, not used before, whose key the victim owns.
func (s *setup) client(keyPrefix string) string {
	for {
		s.keys++
		if ip := fmt.Sprintf("127.1.%d.%d", s.keys/250, 1+s.keys%250); s.holders(keyPrefix + ip)[0] == s.victim {
			return ip
		}
	}
}

// door is one way in. send makes n requests as a client, and returns how many passed.
type door struct {
	name string
	// keyPrefix is what the client's key has before the client's address.
	keyPrefix string
	send      func(t *testing.T, client string, n int) int
}

func TestEveryClientGetsExactlyItsLimit(t *testing.T) {
	s := newSetup(t)
	proxies := newProxies(t, s.sidecar)
	doors := append(redisDoors(t, s.Nodes[0]), envoyDoor(t, s.Nodes[1]))
	for _, p := range proxies {
		doors = append(doors, door{name: p.name, keyPrefix: "@", send: p.send})
	}

	expect := func(t *testing.T, d door, client string, n, want int) {
		t.Helper()
		if got := d.send(t, client, n); got != want {
			t.Fatalf("%d of %d requests from %s passed, want %d", got, n, client, want)
		}
	}
	drained, halfway, fresh := map[string]string{}, map[string]string{}, map[string]string{}
	for _, d := range doors {
		drained[d.name], halfway[d.name], fresh[d.name] = s.client(d.keyPrefix), s.client(d.keyPrefix), s.client(d.keyPrefix)
		t.Run("three nodes/"+d.name, func(t *testing.T) {
			expect(t, d, halfway[d.name], limit/2, limit/2)
			expect(t, d, drained[d.name], 2*limit, limit)
		})
	}
	t.Run("RL.TAKE agrees with Lua", func(t *testing.T) { compareWithLua(t, s.Nodes[0]) })

	s.waitReplicated(t)
	s.victim.Kill()
	s.waitFailedOver(t)
	for _, d := range doors {
		t.Run("the owner killed/"+d.name, func(t *testing.T) {
			expect(t, d, halfway[d.name], limit, limit/2)
			expect(t, d, drained[d.name], limit, 0)
			expect(t, d, fresh[d.name], 2*limit, limit)
		})
	}

	for _, node := range s.Nodes {
		node.Kill()
	}
	t.Run("no nodes/envoy", func(t *testing.T) { envoyInAnOutage(t, s.sidecar) })
	t.Run("no nodes/redis", func(t *testing.T) { redisInAnOutage(t, s.sidecar) })
	for _, p := range proxies {
		t.Run("no nodes/"+p.name, func(t *testing.T) {
			p.expect(t, "/pay", http.StatusServiceUnavailable)
			p.expect(t, "/api/items", http.StatusOK)
		})
	}

	s.sidecar.Kill()
	for _, p := range proxies {
		t.Run("no Penstock/"+p.name, func(t *testing.T) { p.expect(t, "/pay", p.unreachable) })
	}
}

// waitFailedOver waits until every door has noticed the kill. A check that is sent
// before then may have been charged, so it rightly gets a fallback and no retry.
func (s *setup) waitFailedOver(t *testing.T) {
	for _, server := range []*rig.Server{s.Nodes[0], s.Nodes[1], s.sidecar} {
		err := server.WaitFor(t.Context(), func(ctx context.Context) error {
			_, metrics, err := server.Do(ctx, http.MethodGet, "/metrics", nil)
			up := func(node *rig.Server) bool {
				return bytes.Contains(metrics, []byte(`breaker_open{node="`+node.Name+`"} 0`))
			}
			if err == nil && (up(s.victim) || !up(s.Nodes[0])) {
				err = fmt.Errorf("%s still takes %s to be up", server.Name, s.victim.Name)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// waitReplicated spends last on one bucket for each of the victim's replicas, and
// waits for the copies. What was spent earlier travels ahead of them.
func (s *setup) waitReplicated(t *testing.T) {
	for _, replica := range s.Nodes[:2] {
		key := s.client("")
		for s.holders(key)[1] != replica {
			key = s.client("")
		}
		if err := goRedis(t, s.Nodes[0], 3).Do(t.Context(), "RL.CHECK", key, "api").Err(); err != nil {
			t.Fatal(err)
		}
	}
	err := rig.Until(t.Context(), func(ctx context.Context) error {
		status, err := s.victim.Status(ctx)
		if held := status.Held(); err == nil && held < 2*status.Buckets() {
			err = fmt.Errorf("%d buckets have %d copies", status.Buckets(), held)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatal(err)
	}
	return n
}
