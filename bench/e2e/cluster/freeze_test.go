package cluster_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/gateway"
)

// A short freeze ends as soon as the test has done its part, usually before
// gossip notices. A long one lasts until the node has been declared dead.
func forEachFreeze(t *testing.T, test func(t *testing.T, c *rig.Cluster, node *rig.Server, freeze func())) {
	t.Parallel()
	c := fiveNodes(t, false)
	for i, length := range []string{"short", "long"} {
		t.Run(length, func(t *testing.T) {
			node := c.Nodes[i]
			defer node.Thaw()
			test(t, c, node, func() {
				node.Freeze()
				if length == "long" {
					must(t, rig.WaitSettled(t.Context(), others(c, node)...))
				}
			})
		})
	}
}

func TestFrozenOwnerDoesNotWakeUpStale(t *testing.T) {
	forEachFreeze(t, func(t *testing.T, c *rig.Cluster, owner *rig.Server, freeze func()) {
		owned := heldBy(c, owner, 0, t.Name())
		// This client sends nothing during the freeze, so it still trusts the owner afterwards.
		bystander := c.NewClient(t, gateway.Config{Nodes: []string{owner.GRPC}})
		hasty := c.NewClient(t, gateway.Config{Nodes: rig.GRPCAddrs(others(c, owner)...), Timeout: 100 * time.Millisecond})
		expect(t, bystander, "ten", owned, 1, true)
		waitCopied(t, c)

		freeze()
		eventually(t, func(ctx context.Context) error { return drain(ctx, hasty, owned) })
		owner.Thaw()
		for _, key := range owned {
			if d, err := bystander.Check(t.Context(), key, "ten", 1); err != nil || d.Allowed && d.Source == gateway.SourceNode {
				t.Fatalf("just after the thaw, %s got %+v, %v", key, d, err)
			}
		}
		must(t, c.WaitSettled(t.Context()))
		expectLeft(t, c, "ten", owned, 0)
	})
}

// drain takes the nine tokens that are left, and succeeds once nodes say that they are gone.
func drain(ctx context.Context, client *gateway.Client, keys []string) error {
	charges := make([]gateway.Charge, len(keys))
	for i, key := range keys {
		charges[i] = gateway.Charge{ClientKey: key, RuleID: "ten", Cost: 9}
	}
	for i, r := range client.CheckEach(ctx, charges) {
		if r.Err != nil || r.Remaining > 0 || r.Source != gateway.SourceNode && r.Source != gateway.SourceCache {
			return fmt.Errorf("%s is not drained: %+v", keys[i], r)
		}
	}
	return nil
}

func TestResetOutlivesAFrozenReplica(t *testing.T) {
	forEachFreeze(t, func(t *testing.T, c *rig.Cluster, replica *rig.Server, freeze func()) {
		copied := heldBy(c, replica, 1, t.Name())
		owner := c.Holders(copied[0])[0]
		client := c.NewClient(t, gateway.Config{Nodes: rig.GRPCAddrs(others(c, replica)...)})
		expect(t, client, "ten", copied, 10, true)
		waitCopied(t, c)

		freeze()
		for _, key := range copied {
			must(t, client.Reset(t.Context(), key, "ten"))
		}
		replica.Thaw()
		must(t, c.WaitSettled(t.Context()))

		owner.Kill()
		must(t, c.WaitSettled(t.Context()))
		expectLeft(t, c, "ten", copied, 10)
		must(t, owner.Restart())
		must(t, c.WaitSettled(t.Context()))
	})
}
