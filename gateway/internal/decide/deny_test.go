package decide_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-rl/penstock/bucket/op"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway/internal/decide"
	"github.com/penstock-rl/penstock/gateway/internal/tally"
)

func TestAHundredGatewaysShareOneLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rule.Rule{ID: "api", Rate: "100/min"})
		if allowed, _ := load(c.fleet(100), 1, 250*time.Millisecond, time.Minute, oneKey); allowed > 200 || allowed < 198 {
			t.Errorf("%d passed in a minute, want 198 to 200", allowed)
		}
	})
}

func TestAFloodStaysInTheGateway(t *testing.T) {
	batch := slices.Repeat([]charge{{"ada", "api", 1}}, 4)
	for name, try := range map[string]func(*gateway) bool{
		"one by one": oneKey,
		"in bulk":    func(g *gateway) bool { return !g.each(batch...)[0].Refused() },
		"two keys":   func(g *gateway) bool { return g.all(charge{"*", "site", 1}, charge{"ada", "api", 1}) },
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, rule.Rule{ID: "api", Rate: "100/min"}, slow("site", 1000))
			c.gateway().passes("ada", "api", 101)
			before := c.ops.Load()
			allowed, _ := load(c.gateways, 64, 25*time.Millisecond, 3*time.Second+50*time.Millisecond, try)
			if ops := c.ops.Load() - before; allowed != 5 || ops > 30 {
				t.Errorf("%s: in 3 s, %d passed and the nodes saw %d operations", name, allowed, ops)
			}
		})
	}
}

func TestTheDenyCacheDoesNotHoldBackAFastLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rule.Rule{ID: "api", Capacity: 100, Rate: "20000/s"})
		start := time.Now()
		allowed, refused := load(c.fleet(1), 64, time.Millisecond, 200*time.Millisecond, oneKey)
		if limit := 100 + int64(time.Since(start).Seconds()*20000); allowed > limit || allowed < limit*98/100 || refused == 0 {
			t.Errorf("%d passed and %d were refused, under a limit of %d", allowed, refused, limit)
		}
	})
}

func TestARefusalBurnsNothingAndKnowsItsCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newCluster(t, slow("api", 10)).gateway()
		for i, want := range []struct {
			cost, remaining int64
			source          tally.Source
			hours           time.Duration
		}{
			{8, 2, tally.Node, 0}, {5, 2, tally.Node, 3}, {5, 2, tally.Cache, 3}, {7, 2, tally.Cache, 5}, {1, 1, tally.Node, 0}, {5, 1, tally.Node, 4},
		} {
			it := g.check("ada", "api", want.cost)
			if it.Refused() != (want.hours > 0) || it.Source != want.source || it.Result.Remaining != want.remaining ||
				it.Result.RetryAfter.Round(time.Second) != want.hours*time.Hour {
				t.Errorf("check %d: %+v from source %d", i, it.Result, it.Source)
			}
		}
	})
}

func TestACachedWaitCountsDownAndIsEnough(t *testing.T) {
	for _, cost := range []int64{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			g := newCluster(t, rule.Rule{ID: "api", Capacity: 3, Rate: "3/2s"}).gateway()
			g.check("ada", "api", 3)
			first := g.check("ada", "api", 1).Result.RetryAfter
			time.Sleep(100 * time.Millisecond)
			it := g.check("ada", "api", cost)
			if it.Source != tally.Cache || cost == 1 && it.Result.RetryAfter != first-100*time.Millisecond {
				t.Errorf("%+v from source %d, after a wait of %v", it.Result, it.Source, first)
			}
			time.Sleep(it.Result.RetryAfter)
			if g.check("ada", "api", cost).Refused() {
				t.Errorf("cost %d was refused after its wait", cost)
			}
		})
	}
}

func TestTheDenyCacheDoesNotOutliveAChange(t *testing.T) {
	for name, change := range map[string]func(*gateway) error{
		"reset": func(g *gateway) error { return g.change(decide.Change{Key: "ada", Rule: "api", Verb: op.Reset}) },
		"refund": func(g *gateway) error {
			return g.change(decide.Change{Key: "ada", Rule: "api", Verb: op.Adjust, Cost: -2})
		},
		"raise": func(g *gateway) error { g.setRules(slow("api", 4)); return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, slow("api", 2))
			here, there := c.gateway(), c.gateway()
			here.passes("ada", "api", 3)
			there.passes("ada", "api", 1)
			if err := change(here); err != nil || !oneKey(here) {
				t.Errorf("%s: still refused where it was made; error %v", name, err)
			}
			time.Sleep(time.Second)
			if name != "raise" && !oneKey(there) {
				t.Errorf("%s: still refused elsewhere after a second", name)
			}
		})
	}
}

func TestRuleChangesKeepWhatIsOwed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newCluster(t, slow("api", 100)).gateway()
		g.passes("ada", "api", 1)
		g.setRules(slow("api", 10))
		if n := g.passes("ada", "api", 20); n != 9 {
			t.Errorf("%d passed under the lowered capacity, want 9", n)
		}
		for range 20 {
			g.setRules(slow("api", 10))
			time.Sleep(time.Second)
			if oneKey(g) {
				t.Fatal("saving the rule refilled its bucket")
			}
		}
	})
}

func TestCountsAndReportsIncludeTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shadow := slow("shadow", 10)
		shadow.Shadow = true
		c := newCluster(t, slow("api", 10), shadow)
		g := c.gateway()
		g.passes("ada", "api", 100)
		g.passes("ada", "shadow", 100)
		want := []tally.Count{
			{Rule: "api", Source: tally.Node, Allowed: 10, Refused: 1}, {Rule: "api", Source: tally.Cache, Refused: 89},
			{Rule: "shadow", Source: tally.Node, Allowed: 10, WouldRefuse: 1}, {Rule: "shadow", Source: tally.Cache, WouldRefuse: 89},
		}
		if got := g.tally.Counts(); !slices.Equal(got, want) {
			t.Errorf("counts: %+v", got)
		}
		report := g.tally.Report().Rules
		for _, r := range report {
			if r.Allowed != 10 || r.Refused != 90 || len(r.Clients) != 1 || string(r.Clients[0].ClientKey) != "ada" || r.Clients[0].Refused != 90 {
				t.Errorf("report: %v", r)
			}
		}
		if again := g.tally.Report().Rules; len(report) != 2 || len(again) != 0 {
			t.Errorf("%d rules were reported, and then %d", len(report), len(again))
		}
	})
}

func TestAnAskerThatGivesUpLeavesNobodyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newCluster(t, slow("api", 1)).gateway()
		g.passes("ada", "api", 2)
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), roundTrip/4)
		defer cancel()
		go func() {
			if _, err := g.run(ctx, (*decide.Run).Each, false, charge{"ada", "api", 1}); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the asker got %v", err)
			}
		}()
		synctest.Wait()
		if it := g.check("ada", "api", 1); !it.Refused() || it.Source != tally.Node {
			t.Errorf("the waiter got %+v from source %d", it.Result, it.Source)
		}
	})
}

func TestASmallerCostLaterInABatchLengthensTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newCluster(t, slow("api", 10)).gateway()
		g.each(charge{"ada", "api", 5}, charge{"ada", "api", 8}, charge{"ada", "api", 3})
		if r := g.check("ada", "api", 8).Result; r.Remaining != 2 || r.RetryAfter.Round(time.Second) != 6*time.Hour {
			t.Errorf("%+v", r)
		}
	})
}
