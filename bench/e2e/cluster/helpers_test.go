// Package cluster_test checks clusters of real processes from the outside: that
// a bucket keeps its exact balance whatever happens to the nodes.
package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

// fiveNodes have two copies of everything, and rules that refill too slowly to matter.
func fiveNodes(t *testing.T, durable bool) *rig.Cluster {
	t.Helper()
	return rig.NewCluster(t, rig.Config{Nodes: 5, Replicas: 2, Durable: durable, Rules: []rule.Rule{
		{ID: "one", Capacity: 1, Rate: "1/hour"},
		{ID: "ten", Capacity: 10, Rate: "1/hour"},
		{ID: "daily", Rate: "5/day"},
	}})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keys(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint(prefix, "-", i)
	}
	return all
}

func charges(ruleID string, keys []string, cost int64) []gateway.Charge {
	all := make([]gateway.Charge, len(keys))
	for i, key := range keys {
		all[i] = gateway.Charge{ClientKey: key, RuleID: ruleID, Cost: cost}
	}
	return all
}

// expect takes cost from every key's bucket, and requires a node to decide each as given.
func expect(t *testing.T, client *gateway.Client, ruleID string, keys []string, cost int64, allowed bool) {
	t.Helper()
	wrong := 0
	for i, r := range client.CheckEach(t.Context(), charges(ruleID, keys, cost)) {
		if r.Err != nil || r.Source != gateway.SourceNode || r.Allowed != allowed {
			if wrong++; wrong == 1 {
				t.Errorf("taking %d from %s: got %+v, want allowed=%v from a node", cost, keys[i], r, allowed)
			}
		}
	}
	if wrong > 0 {
		t.Fatalf("%d of %d keys were decided wrongly", wrong, len(keys))
	}
}

// expectLeft drains the buckets through a new client, and requires each to hold exactly so many tokens.
func expectLeft(t *testing.T, c *rig.Cluster, ruleID string, keys []string, left int64) {
	t.Helper()
	client := c.NewClient(t, gateway.Config{})
	if left > 0 {
		expect(t, client, ruleID, keys, left, true)
	}
	expect(t, client, ruleID, keys, 1, false)
}

// waitCopied waits until every live bucket has both its copies.
func waitCopied(t *testing.T, c *rig.Cluster) {
	t.Helper()
	node := c.Running()[0]
	status, err := node.Status(t.Context())
	must(t, err)
	must(t, node.WaitHeld(t.Context(), 2*status.Buckets()))
}

func others(c *rig.Cluster, except *rig.Server) []*rig.Server {
	return slices.DeleteFunc(c.Running(), func(s *rig.Server) bool { return s == except })
}

// heldBy returns keys with this owner or, at rank 1, this replica.
func heldBy(c *rig.Cluster, node *rig.Server, rank int, prefix string) []string {
	holders := c.Placement()
	return slices.DeleteFunc(keys(prefix, 500), func(key string) bool { return holders(key)[rank] != node })
}

func eventually(t *testing.T, condition func(context.Context) error) {
	t.Helper()
	must(t, rig.Until(t.Context(), condition))
}
