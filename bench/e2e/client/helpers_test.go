// Package client_test runs the Go client against real nodes: hot keys, rule
// changes and outages.
package client_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

// exact is a timeout that a loaded machine does not miss.
const exact = 5 * time.Second

func slow(id string, capacity int64) rule.Rule {
	return rule.Rule{ID: id, Capacity: capacity, Rate: "1/hour"}
}

func threeNodes(t testing.TB, rules ...rule.Rule) *rig.Cluster {
	return rig.NewCluster(t, rig.Config{Nodes: 3, Rules: append(rules,
		slow("ten", 10),
		rule.Rule{ID: "minute", Rate: "100/min"},
		rule.Rule{ID: "leased", Rate: "1000/s", Lease: 50},
	)})
}

func fleet(t testing.TB, c *rig.Cluster, n int, timeout time.Duration) []*gateway.Client {
	clients := make([]*gateway.Client, n)
	for i := range clients {
		clients[i] = c.NewClient(t, gateway.Config{Timeout: timeout})
	}
	return clients
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	must(t, rig.Until(t.Context(), func(context.Context) error {
		if !holds() {
			return fmt.Errorf("waiting until %s", what)
		}
		return nil
	}))
}

func check(t testing.TB, g *gateway.Client, key, ruleID string) gateway.Decision {
	d, err := g.Check(context.Background(), key, ruleID, 1)
	if err != nil {
		t.Error(err)
	}
	return d
}

func passes(t testing.TB, g *gateway.Client, key, ruleID string, checks int) (n int) {
	for range checks {
		if check(t, g, key, ruleID).Allowed {
			n++
		}
	}
	return n
}

// operations is how many the clients have sent to nodes.
func operations(clients ...*gateway.Client) (n int64) {
	for _, g := range clients {
		for _, node := range g.Stats().Nodes {
			n += int64(node.Operations)
		}
	}
	return n
}

// footprint returns this process's goroutines and live heap.
func footprint() (goroutines int, heapMiB float64) {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return runtime.NumGoroutine(), float64(m.HeapAlloc) / (1 << 20)
}

// traffic is a steady load on one bucket.
type traffic struct {
	key, ruleID string
	// callers and perSecond are for each gateway.
	callers, perSecond int
	duration           time.Duration
}

type outcome struct {
	allowed, refused, operations int64
	took                         time.Duration
}

func (l traffic) send(t testing.TB, clients []*gateway.Client) outcome {
	var allowed, refused, unanswered atomic.Int64
	var callers sync.WaitGroup
	before, start := operations(clients...), time.Now()
	every := time.Duration(l.callers) * time.Second / time.Duration(l.perSecond)
	for _, g := range clients {
		for range l.callers {
			callers.Go(func() {
				for due := time.Duration(0); due < l.duration; due += every {
					time.Sleep(due - time.Since(start))
					switch d := check(t, g, l.key, l.ruleID); {
					case d.Source == gateway.SourceFallback:
						unanswered.Add(1)
					case d.Allowed:
						allowed.Add(1)
					default:
						refused.Add(1)
					}
				}
			})
		}
	}
	callers.Wait()
	if n := unanswered.Load(); n > 0 {
		t.Errorf("%d checks got no answer", n)
	}
	took := time.Since(start)
	return outcome{allowed.Load(), refused.Load(), operations(clients...) - before, took}
}
