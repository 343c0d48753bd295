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
func forEachFreeze(t *testing.T, test func(t *testing.T, c *rig.Cluster, node *rig.Server, freeze func() (dead bool))) {
	t.Parallel()
	c := fiveNodes(t, false)
	for i, length := range []string{"short", "long"} {
		t.Run(length, func(t *testing.T) {
			node := c.Nodes[i]
			defer node.Thaw()
			test(t, c, node, func() bool {
				node.Freeze()
				if length == "long" {
					must(t, rig.WaitSettled(t.Context(), others(c, node)...))
				}
				return length == "long"
			})
		})
	}
}

func TestFrozenOwnerDoesNotWakeUpStale(t *testing.T) {
	forEachFreeze(t, func(t *testing.T, c *rig.Cluster, owner *rig.Server, freeze func() (dead bool)) {
		owned := heldBy(c, owner, 0, t.Name())
		// This client sends nothing during the freeze, so it still trusts the owner afterwards.
		bystander := c.NewClient(t, gateway.Config{Nodes: []string{owner.GRPC}})
		hasty := c.NewClient(t, gateway.Config{Nodes: rig.GRPCAddrs(others(c, owner)...), Timeout: 100 * time.Millisecond})
		expect(t, bystander, "ten", owned, 1, true)
		waitCopied(t, c)

		freeze()
		eventually(t, func(ctx context.Context) error { return drain(ctx, hasty, owned) })
		owner.Thaw()
		expectNoneGranted(t, bystander, owned)
		must(t, c.WaitSettled(t.Context()))
		expectLeft(t, c, "ten", owned, 0)
	})
}

// Gateways turn to the replica long before a node would take a stall for a pause.
func TestBrieflyFrozenOwnerDoesNotWakeUpStale(t *testing.T) {
	t.Parallel()
	c := fiveNodes(t, false)
	for _, owner := range c.Nodes {
		owned := heldBy(c, owner, 0, owner.Name)
		decoy, owned := owned[0], owned[1:]
		bystander := c.NewClient(t, gateway.Config{})
		hasty := c.NewClient(t, gateway.Config{Timeout: 10 * time.Millisecond})
		expect(t, bystander, "ten", owned, 1, true)
		waitCopied(t, c)

		// The checks that time out are for the decoy, or they would drain the owner too.
		owner.Freeze()
		eventually(t, func(ctx context.Context) error {
			d, err := hasty.Check(ctx, decoy, "ten", 1)
			if err == nil && d.Source != gateway.SourceNode {
				err = fmt.Errorf("the replica has not answered: %+v", d)
			}
			return err
		})
		eventually(t, func(ctx context.Context) error { return drain(ctx, hasty, owned) })
		owner.Thaw()
		expectNoneGranted(t, bystander, owned)
		must(t, c.WaitSettled(t.Context()))
	}
}

// expectNoneGranted puts up with fallbacks, which a waking node may cause.
func expectNoneGranted(t *testing.T, client *gateway.Client, keys []string) {
	t.Helper()
	for i, r := range client.CheckEach(t.Context(), charges("ten", keys, 1)) {
		if r.Err != nil || r.Allowed && r.Source == gateway.SourceNode {
			t.Fatalf("just after the thaw, %s got %+v", keys[i], r)
		}
	}
}

// drain takes the nine tokens that are left, and succeeds once nodes say that they are gone.
func drain(ctx context.Context, client *gateway.Client, keys []string) error {
	for i, r := range client.CheckEach(ctx, charges("ten", keys, 9)) {
		if r.Err != nil || r.Remaining > 0 || r.Source != gateway.SourceNode && r.Source != gateway.SourceCache {
			return fmt.Errorf("%s is not drained: %+v", keys[i], r)
		}
	}
	return nil
}

func TestResetOutlivesAFrozenReplica(t *testing.T) {
	forEachFreeze(t, func(t *testing.T, c *rig.Cluster, replica *rig.Server, freeze func() (dead bool)) {
		copied := heldBy(c, replica, 1, t.Name())
		owner := c.Holders(copied[0])[0]
		client := c.NewClient(t, gateway.Config{Nodes: rig.GRPCAddrs(others(c, replica)...)})
		expect(t, client, "ten", copied, 10, true)
		waitCopied(t, c)

		dead := freeze()
		for _, key := range copied {
			must(t, client.Reset(t.Context(), key, "ten"))
		}
		replica.Thaw()
		must(t, c.WaitSettled(t.Context()))
		if !dead { // the cluster never stopped being settled
			waitReplicated(t, c, limitTen, copied, 10)
		}

		owner.Kill()
		must(t, c.WaitSettled(t.Context()))
		expectLeft(t, c, "ten", copied, 10)
		must(t, owner.Restart())
		must(t, c.WaitSettled(t.Context()))
	})
}
