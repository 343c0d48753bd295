//go:build !race

package gateway_test

import (
	"context"
	"testing"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

// The race detector makes pools drop their contents, so this runs without it.
func TestChecksDoNotAllocate(t *testing.T) {
	c := newClient(t, slow("empty", 1),
		rule.Rule{ID: "user", KeyBy: []string{"user"}, Capacity: 1e9, Rate: "1/hour"},
		rule.Rule{ID: "ip", KeyBy: []string{"ip"}, Capacity: 1e9, Rate: "1/hour"})
	ctx, attributes := context.Background(), gateway.Attributes{"user": "ada", "ip": "192.0.2.1"}
	for name, call := range map[string]func(){
		"allowed":  func() { _, _ = c.Check(ctx, "ada", "user", 1) },
		"refused":  func() { _, _ = c.Check(ctx, "ada", "empty", 1) },
		"two keys": func() { _, _ = c.CheckRequest(ctx, attributes) },
	} {
		if n := testing.AllocsPerRun(100, call); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}
