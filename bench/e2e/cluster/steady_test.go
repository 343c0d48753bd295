package cluster_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/rpc"
)

func TestStableCluster(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, rig.Config{
		Nodes:   5,
		Options: rig.Options{Args: []string{"--timeout", "10s"}},
		Rules:   []rule.Rule{{ID: "one", Capacity: 1, Rate: "1/hour"}, {ID: "ten", Capacity: 10, Rate: "1/hour"}},
	})
	t.Run("no update is lost", func(t *testing.T) { testConcurrentCallers(t, c) })
	t.Run("any node gives the same answer", func(t *testing.T) { testAnyNode(t, c) })
	t.Run("a rule works everywhere once stored", func(t *testing.T) { testRuleIsEverywhere(t, c) })
	t.Run("a program in another module", func(t *testing.T) { testOtherModule(t, c) })
}

func checkOverHTTP(t *testing.T, node *rig.Server, key, ruleID string) (allowed bool) {
	t.Helper()
	code, body, err := node.Do(t.Context(), http.MethodPost, "/v1/check", fmt.Appendf(nil, `{"client_key":%q,"rule_id":%q}`, key, ruleID))
	if err != nil || code != http.StatusOK && code != http.StatusTooManyRequests {
		t.Errorf("%s: status %d, %s, %v", node.Name, code, body, err)
	}
	return code == http.StatusOK
}

func testConcurrentCallers(t *testing.T, c *rig.Cluster) {
	for _, key := range keys("crowd", 10) {
		var passed atomic.Int32
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				if checkOverHTTP(t, c.Nodes[i%len(c.Nodes)], key, "ten") {
					passed.Add(1)
				}
			})
		}
		wg.Wait()
		if passed.Load() != 10 {
			t.Errorf("%s: %d of 50 callers passed, want 10", key, passed.Load())
		}
	}
}

// A gateway with a stale table is one that sends a check to the wrong node.
func testAnyNode(t *testing.T, c *rig.Cluster) {
	all := keys("stale", 100)
	for i, node := range c.Nodes {
		want := rpc.Status_STATUS_REFUSED
		if i == 0 {
			want = rpc.Status_STATUS_ALLOWED
		}
		for key, result := range (question{limit: limitOne}).ask(t, node, all) {
			if result.Status != want {
				t.Fatalf("%s answered %v for %s, want %v", node.Name, result.Status, key, want)
			}
		}
	}
	expect(t, c.NewClient(t, gateway.Config{}), "one", all, 1, false)
}

func testRuleIsEverywhere(t *testing.T, c *rig.Cluster) {
	for _, writer := range c.Nodes {
		id := "via-" + writer.Name
		must(t, writer.PutRule(t.Context(), rule.Rule{ID: id, Capacity: 3, Rate: "1/hour"}))
		for i, reader := range c.Nodes {
			if got := checkOverHTTP(t, reader, "k", id); got != (i < 3) {
				t.Errorf("check %d of rule %s, on %s: allowed=%v", i+1, id, reader.Name, got)
			}
		}
	}
}

func testOtherModule(t *testing.T, c *rig.Cluster) {
	const module = "github.com/penstock-rl/penstock"
	root, err := rig.Root()
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/consumer")))
	// It starts from our requirements, so that the build needs no network.
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(root, name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	goTool := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	goTool("mod", "edit", "-module=example.com/consumer", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	if got, want := goTool("run", ".", c.Nodes[0].GRPC), "10 of 12 allowed\n"; !strings.HasSuffix(got, want) {
		t.Errorf("the program printed %q, want %q", got, want)
	}
	expectLeft(t, c, "ten", []string{"consumer"}, 0)
}
