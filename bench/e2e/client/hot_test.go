package client_test

import (
	"math"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/gateway"
)

// Each scenario checks its counts. The test runs it briefly, and a benchmark
// runs it at length and reports its figures: use -benchtime 1x.

// shareOneKey has 100 gateways press on one limit of 100 a minute.
func shareOneKey(t testing.TB, c *rig.Cluster, key string, duration time.Duration) (admitted, limit float64) {
	clients := fleet(t, c, 100, exact)
	over := func(d time.Duration) float64 { return math.Floor(100 + 100*d.Minutes()) }
	// The bucket starts to refill at some moment during the first check, and is
	// last seen empty during the last. That gives T a lower and an upper bound.
	outer := time.Now()
	n := int64(passes(t, clients[0], key, "minute", 50))
	inner := time.Now()
	n += traffic{key, "minute", 1, 10, duration}.send(t, clients).allowed
	var least float64
	for {
		least = over(time.Since(inner))
		if d := check(t, clients[0], key, "minute"); d.Allowed {
			n++
		} else if d.Source == gateway.SourceNode {
			break
		} else {
			time.Sleep(d.RetryAfter)
		}
	}
	admitted, limit = float64(n), over(time.Since(outer))
	if admitted > limit || admitted < 0.99*least {
		t.Errorf("%v passed, under a limit of %v to %v", admitted, least, limit)
	}
	return admitted, limit
}

// flood sends so many checks a second to a bucket that is already empty.
func flood(t testing.TB, c *rig.Cluster, key string, perSecond int, duration time.Duration) (checksPerSecond, callsPerSecond float64) {
	clients := fleet(t, c, 1, exact)
	for check(t, clients[0], key, "minute").Allowed {
		continue
	}
	o := traffic{key, "minute", 64, perSecond, duration}.send(t, clients)
	checksPerSecond, callsPerSecond = float64(o.allowed+o.refused)/o.took.Seconds(), float64(o.operations)/o.took.Seconds()
	if callsPerSecond > 10 || float64(o.allowed) > 1+100*o.took.Minutes() {
		t.Errorf("%.1f calls a second reached the nodes: %+v", callsPerSecond, o)
	}
	return checksPerSecond, callsPerSecond
}

// leaseWithinRate has ten gateways send 80% of a limit of 1,000 a second.
func leaseWithinRate(t testing.TB, clients []*gateway.Client, key string, duration time.Duration) outcome {
	o := traffic{key, "leased", 4, 80, duration}.send(t, clients)
	if o.refused > 0 {
		t.Errorf("a client within its rate was refused: %+v", o)
	}
	return o
}

// leaseOverRate has them send three times the limit, and returns the overshoot.
func leaseOverRate(t testing.TB, clients []*gateway.Client, key string, duration time.Duration) int64 {
	// Tokens leased before the flood, while the bucket refills, are what can overshoot.
	for _, g := range clients {
		check(t, g, key, "leased")
	}
	eventually(t, "the bucket is full", func() bool {
		d, err := clients[0].CheckAll(t.Context(), gateway.Charge{ClientKey: key, RuleID: "leased", Cost: 1000, Peek: true})
		return err == nil && d.Allowed
	})
	o := traffic{key, "leased", 4, 300, duration}.send(t, clients)
	overshoot := o.allowed - 1000 - o.took.Milliseconds()
	if overshoot > int64(50*len(clients)) {
		t.Errorf("%d over the limit: %+v", overshoot, o)
	}
	return overshoot
}

func TestHotKeys(t *testing.T) {
	t.Parallel()
	c := threeNodes(t)
	t.Run("a hundred gateways share one key", func(t *testing.T) { shareOneKey(t, c, "shared", time.Second) })
	t.Run("a flood stays in the gateway", func(t *testing.T) { flood(t, c, "flood", 20_000, 1500*time.Millisecond) })
	t.Run("leases", func(t *testing.T) {
		clients := fleet(t, c, 10, exact)
		// On a stalled machine a lease can expire unused, which costs two more calls.
		if o := leaseWithinRate(t, clients, "polite", 1250*time.Millisecond); o.took < 2*time.Second && o.operations*40 > o.allowed {
			t.Errorf("leases saved too few calls: %+v", o)
		}
		leaseOverRate(t, clients, "greedy", time.Second)
	})
}

func BenchmarkSharedKey(b *testing.B) {
	admitted, limit := shareOneKey(b, threeNodes(b), "ada", time.Minute)
	b.ReportMetric(admitted, "admitted")
	b.ReportMetric(limit, "limit")
}

func BenchmarkFlood(b *testing.B) {
	checks, calls := flood(b, threeNodes(b), "ada", 200_000, 10*time.Second)
	b.ReportMetric(checks, "checks/s")
	b.ReportMetric(calls, "node-calls/s")
}

func BenchmarkLease(b *testing.B) {
	clients := fleet(b, threeNodes(b), 10, exact)
	o := leaseWithinRate(b, clients, "polite", 10*time.Second)
	b.ReportMetric(float64(o.allowed)/float64(o.operations), "checks/node-call")
	b.ReportMetric(float64(o.refused), "refused-at-80%")
	b.ReportMetric(float64(leaseOverRate(b, clients, "greedy", 5*time.Second)), "tokens-over-in-flood")
}
