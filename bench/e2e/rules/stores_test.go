package rules_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
)

func TestAcknowledgedWritesAreLiveAndDurable(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, rig.Config{Nodes: 5, Durable: true, Options: rig.Options{Args: patient}})
	for i, writer := range c.Nodes {
		id := fmt.Sprint("r", i)
		putRule(t, writer, id, slow(5))
		for _, n := range c.Nodes {
			if d := check(t, n, id, "k"); !d.Allowed || d.Limit != 5 {
				t.Fatalf("%s, just after the write to %s: %+v", n.Name, writer.Name, d)
			}
		}
	}
	call(t, c.Nodes[1], http.MethodDelete, "/admin/rules/r0", "", http.StatusNoContent)
	for _, n := range c.Nodes {
		if d := check(t, n, "r0", "k"); d.Status != http.StatusNotFound {
			t.Fatalf("%s, just after the delete: %+v", n.Name, d)
		}
	}

	// One node misses a delete and a write, then all die, and it is the first back.
	stale := c.Nodes[0]
	stale.Kill()
	call(t, c.Nodes[2], http.MethodDelete, "/admin/rules/r1", "", http.StatusNoContent)
	putRule(t, c.Nodes[3], "r2", slow(7))
	for _, n := range c.Nodes[1:] {
		n.Kill()
	}
	must(t, stale.Restart())
	must(t, stale.WaitReady(t.Context()))
	call(t, stale, http.MethodGet, "/admin/rules/r1", "", http.StatusOK)
	for _, n := range c.Nodes[1:] {
		must(t, n.Restart())
	}
	must(t, c.WaitSettled(t.Context()))
	for id, limit := range map[string]int64{"r0": 0, "r1": 0, "r2": 7, "r3": 5, "r4": 5} {
		waitForLimit(t, c.Nodes, id, limit)
	}
}

func TestFileEditsReachEveryNode(t *testing.T) {
	t.Parallel()
	write := func(path string, capacity int) string {
		must(t, os.WriteFile(path, fmt.Appendf(nil, "rules:\n  - id: api\n    capacity: %d\n    rate: 1/hour\n", capacity), 0o600))
		return path
	}
	fresh := func(capacity int) string { return write(filepath.Join(t.TempDir(), "rules.yaml"), capacity) }
	// The last node's file is laid out like a mounted ConfigMap.
	mount := t.TempDir()
	swap := func(capacity int) {
		must(t, os.Symlink(filepath.Dir(fresh(capacity)), filepath.Join(mount, "..tmp")))
		must(t, os.Rename(filepath.Join(mount, "..tmp"), filepath.Join(mount, "..data")))
	}
	swap(1)
	paths := []string{fresh(1), fresh(1), filepath.Join(mount, "rules.yaml")}
	must(t, os.Symlink("..data/rules.yaml", paths[2]))

	c := rig.NewCluster(t, rig.Config{Options: rig.Options{Args: patient}})
	for _, path := range paths {
		_, err := c.AddNode(rig.Options{Args: []string{"--rules", path}})
		must(t, err)
	}
	must(t, c.WaitSettled(t.Context()))
	waitForLimit(t, c.Nodes, "api", 1)
	write(paths[0], 2)
	waitForLimit(t, c.Nodes, "api", 2)
	must(t, os.Rename(fresh(3), paths[1]))
	waitForLimit(t, c.Nodes, "api", 3)
	swap(4)
	waitForLimit(t, c.Nodes, "api", 4)

	must(t, os.WriteFile(paths[0], nil, 0o600))
	eventually(t, func(context.Context) error {
		if !strings.Contains(c.Nodes[0].Log(), "the file is empty") {
			return errors.New("the empty file has not been reported")
		}
		return nil
	})
	if got := passes(t, c.Nodes, "api", "k", 9); got != 4 {
		t.Errorf("with an empty file %d passed, want 4", got)
	}
	if reply := call(t, c.Nodes[0], http.MethodPut, "/admin/rules/api", slow(9), http.StatusConflict); !strings.Contains(string(reply), "read-only") {
		t.Errorf("a write was answered %s", reply)
	}
}
