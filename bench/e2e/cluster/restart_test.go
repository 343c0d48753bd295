package cluster_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/gateway"
)

func bucketFile(node *rig.Server) string { return filepath.Join(node.DataDir, "buckets") }

func stopTogether(t *testing.T, c *rig.Cluster) {
	t.Helper()
	for _, node := range c.Nodes {
		node.Signal(syscall.SIGTERM)
	}
	for _, node := range c.Nodes {
		must(t, node.Wait(t.Context()))
	}
}

func stopInTurn(t *testing.T, c *rig.Cluster) {
	t.Helper()
	for _, node := range c.Nodes {
		must(t, node.Term(t.Context()))
	}
}

// killOnceSaved waits on each node for a save that began after all spending so
// far. A node saves only when its table has changed, so it spends on other keys.
func killOnceSaved(t *testing.T, c *rig.Cluster) {
	t.Helper()
	waitCopied(t, c)
	earlier := make([]time.Time, len(c.Nodes))
	for i, node := range c.Nodes {
		eventually(t, func(context.Context) error {
			if pending, _ := filepath.Glob(filepath.Join(node.DataDir, ".buckets*")); len(pending) > 0 {
				return errors.New(node.Name + " is still saving")
			}
			return nil
		})
		earlier[i] = savedAt(node)
	}
	expect(t, c.NewClient(t, gateway.Config{}), "daily", keys("bystander", 200), 1, true)
	for i, node := range c.Nodes {
		eventually(t, func(context.Context) error {
			if savedAt(node).Equal(earlier[i]) {
				return errors.New(node.Name + " has not saved its buckets")
			}
			return nil
		})
	}
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// savedAt is zero before a node's first save.
func savedAt(node *rig.Server) time.Time {
	info, err := os.Stat(bucketFile(node))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func startTogether(t *testing.T, c *rig.Cluster) {
	t.Helper()
	for _, node := range c.Nodes {
		must(t, node.Restart())
	}
	must(t, rig.WaitSettled(t.Context(), c.Nodes...))
}

// startInTurn lets each node settle and serve before the next returns.
func startInTurn(order ...int) func(*testing.T, *rig.Cluster) {
	return func(t *testing.T, c *rig.Cluster) {
		t.Helper()
		for _, i := range order {
			must(t, c.Nodes[i].Restart())
			must(t, c.Nodes[i].WaitReady(t.Context()))
			must(t, c.WaitSettled(t.Context()))
		}
	}
}

func TestDailyLimitSurvivesAFullRestart(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string]struct {
		stop, start func(*testing.T, *rig.Cluster)
	}{
		"stopped and started together":            {stopTogether, startTogether},
		"stopped in turn, the last one back last": {stopInTurn, startInTurn(0, 1, 2, 3, 4)},
		"killed, and back in any order":           {killOnceSaved, startInTurn(3, 0, 4, 2, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := fiveNodes(t, true)
			users := keys("user", 1000)
			expect(t, c.NewClient(t, gateway.Config{}), "daily", users, 3, true)
			steps.stop(t, c)
			steps.start(t, c)
			expectLeft(t, c, "daily", users, 2)
		})
	}
}

func TestSavedFiles(t *testing.T) {
	t.Parallel()
	c := fiveNodes(t, true)
	node, users := c.Nodes[1], keys("user", 1000)
	client := c.NewClient(t, gateway.Config{})
	expect(t, client, "daily", users, 3, true)

	t.Log("an old file does not undo what happened while its node was away")
	must(t, node.Term(t.Context()))
	must(t, c.WaitSettled(t.Context()))
	for _, user := range users {
		must(t, client.Refund(t.Context(), user, "daily", 2))
	}
	must(t, node.Restart())
	must(t, rig.WaitSettled(t.Context(), c.Nodes...))
	expect(t, client, "daily", users, 5, false)
	expect(t, client, "daily", users, 3, true)

	t.Log("a damaged file is set aside, and the other copies stand in for it")
	waitReplicated(t, c, limitDaily, users, 1)
	killOnceSaved(t, c)
	damaged, err := os.ReadFile(bucketFile(node))
	must(t, err)
	damaged[len(damaged)/2] ^= 1
	must(t, os.WriteFile(bucketFile(node), damaged, 0o600))
	startTogether(t, c)
	expectLeft(t, c, "daily", users, 1)

	aside, _ := filepath.Glob(bucketFile(node) + "?*")
	kept := slices.IndexFunc(aside, func(path string) bool {
		content, _ := os.ReadFile(path)
		return slices.Equal(content, damaged)
	})
	if kept < 0 || !strings.Contains(node.Log(), filepath.Base(aside[kept])) {
		t.Errorf("the damaged file should be kept and named in the log; found %v", aside)
	}
}
