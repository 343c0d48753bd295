package client_test

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

func TestRulesAndReports(t *testing.T) {
	t.Parallel()
	c := threeNodes(t, slow("user", 5), slow("site", 100), slow("changing", 100),
		rule.Rule{ID: "pace", Capacity: 1, Rate: "50/s"}, rule.Rule{ID: "blocked", Block: true})
	clients := fleet(t, c, 2, exact)
	here, there := clients[0], clients[1]

	t.Run("a changed rule keeps what is owed", func(t *testing.T) {
		check(t, here, "ada", "changing")
		must(t, c.PutRule(t.Context(), slow("changing", 10)))
		must(t, here.Refresh(t.Context()))
		if n := passes(t, here, "ada", "changing", 20); n != 9 {
			t.Errorf("%d passed under the lowered capacity, want 9", n)
		}
		must(t, c.PutRule(t.Context(), slow("changing", 11)))
		eventually(t, "the raise arrives by itself", func() bool { return check(t, here, "ada", "changing").Allowed })

		_, _, err := c.Nodes[0].Do(t.Context(), http.MethodDelete, "/admin/rules/changing", nil)
		must(t, err)
		eventually(t, "the rule is gone", func() bool {
			_, err := there.Check(t.Context(), "ada", "changing", 1)
			return errors.Is(err, gateway.ErrUnknownRule)
		})
	})

	t.Run("a reset reaches another gateway's deny cache", func(t *testing.T) {
		passes(t, here, "bob", "ten", 11)
		must(t, there.Reset(t.Context(), "bob", "ten"))
		time.Sleep(time.Second) // the longest that a refusal may be repeated
		if d := check(t, here, "bob", "ten"); !d.Allowed {
			t.Errorf("%+v", d)
		}
	})

	t.Run("a blocked user does not drain a shared limit", func(t *testing.T) {
		user := "user"
		for c.Holders(user)[0] == c.Holders("*")[0] {
			user += "+"
		}
		site := gateway.Charge{ClientKey: "*", RuleID: "site", Cost: 1}
		var allowed atomic.Int64
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				if d, err := clients[i%2].CheckAll(t.Context(), site, gateway.Charge{ClientKey: user, RuleID: "user", Cost: 1}); err == nil && d.Allowed {
					allowed.Add(1)
				}
			})
		}
		callers.Wait()
		site.Peek = true
		if d, err := here.CheckAll(t.Context(), site); err != nil || allowed.Load() != 5 || d.Remaining != 95 {
			t.Errorf("%d passed, and the site has %+v, %v", allowed.Load(), d, err)
		}
	})

	t.Run("refusals are not failures", func(t *testing.T) {
		charges := make([]gateway.Charge, 1000)
		for i := range charges {
			charges[i] = gateway.Charge{ClientKey: "refused-" + strconv.Itoa(i), RuleID: "blocked", Cost: 1}
		}
		// A node that the machine starves opens a breaker too, but not every time.
		eventually(t, "1,000 refusals open no breaker", func() bool {
			g := c.NewClient(t, gateway.Config{Timeout: exact})
			defer g.Close()
			for batch := range slices.Chunk(charges, 50) {
				for _, r := range g.CheckEach(t.Context(), batch) {
					if r.Err != nil || r.Allowed {
						t.Fatalf("%+v", r)
					}
				}
			}
			return operations(g) == 1000 && !slices.ContainsFunc(g.Stats().Nodes, func(n gateway.NodeStats) bool { return n.Trips > 0 })
		})
	})

	t.Run("waiters on two gateways keep to one rate", func(t *testing.T) {
		start := time.Now()
		var waiters sync.WaitGroup
		for i := range 21 {
			waiters.Go(func() {
				if err := clients[i%2].Wait(t.Context(), "host", "pace", 1); err != nil {
					t.Error(err)
				}
			})
		}
		waiters.Wait()
		if took := time.Since(start); took < 400*time.Millisecond {
			t.Errorf("21 passed in %v at 50 a second", took)
		}
	})

	t.Run("the nodes hear of refusals from the cache", func(t *testing.T) {
		brief := c.NewClient(t, gateway.Config{Timeout: exact})
		passes(t, brief, "abuser", "ten", 4331)
		eventually(t, "the abuser is listed", func() bool {
			_, body, _ := c.Nodes[1].Do(t.Context(), http.MethodGet, "/admin/top", nil)
			return strings.Contains(string(body), "abuser") && strings.Contains(string(body), "4321")
		})
	})
}
