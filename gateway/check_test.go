package gateway_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

func TestRefillTimelines(t *testing.T) {
	type step struct {
		times        int
		after        time.Duration
		checks, want int
	}
	for name, tc := range map[string]struct {
		rule  rule.Rule
		steps []step
	}{
		"lazy refill":           {rule.Rule{Capacity: 10, Rate: "1/s"}, []step{{1, 0, 12, 10}, {1, 3 * time.Second, 5, 3}}},
		"fractions are kept":    {rule.Rule{Rate: "10/30s"}, []step{{1, 0, 10, 10}, {310, 100 * time.Millisecond, 1, 10}}},
		"expiry does not fill":  {rule.Rule{Capacity: 100, Rate: "1/s"}, []step{{1, 0, 100, 100}, {1, 10 * time.Second, 100, 10}}},
		"200 in a first minute": {rule.Rule{Rate: "100/min"}, []step{{1, 0, 150, 100}, {600, 100 * time.Millisecond, 2, 100}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.rule.ID = "api"
				c := newClient(t, tc.rule)
				for i, s := range tc.steps {
					got := 0
					for range s.times {
						time.Sleep(s.after)
						got += passes(t, c, "ada", "api", s.checks)
					}
					if got != s.want {
						t.Errorf("step %d: %d passed, want %d", i, got, s.want)
					}
				}
			})
		})
	}
}

func TestConcurrentCallersShareExactlyTheCapacity(t *testing.T) {
	c := newClient(t, slow("api", 10))
	var allowed atomic.Int64
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() { allowed.Add(int64(passes(t, c, "ada", "api", 1))) })
	}
	callers.Wait()
	if allowed.Load() != 10 {
		t.Errorf("%d passed", allowed.Load())
	}
}

func TestBadChargesFailAloneAndSpendNothing(t *testing.T) {
	c := newClient(t, slow("api", 3), slow("good", 1000))
	for _, tc := range []struct {
		charge gateway.Charge
		want   error
	}{
		{charge("ada", "api", 4), gateway.ErrCostExceedsCapacity},
		{charge("ada", "api", math.MaxInt64), gateway.ErrCostExceedsCapacity},
		{charge("ada", "api", 0), gateway.ErrInvalidCost},
		{charge("ada", "api", -1), gateway.ErrInvalidCost},
		{charge("", "api", 1), gateway.ErrInvalidKey},
		{charge(strings.Repeat("k", 1025), "api", 1), gateway.ErrInvalidKey},
		{charge("ada", "nope", 1), gateway.ErrUnknownRule},
		{gateway.Charge{ClientKey: "ada", RuleID: "ns", Cost: 1, Limit: &bucket.Limit{Capacity: 1}}, gateway.ErrInvalidLimit},
		{gateway.Charge{ClientKey: "ada", Cost: 1, Limit: slowLimit(1)}, gateway.ErrInvalidLimit},
	} {
		if _, err := c.CheckAll(t.Context(), charge("ada", "api", 1), tc.charge); !errors.Is(err, tc.want) {
			t.Errorf("CheckAll: got %v, want %v", err, tc.want)
		}
		r := c.CheckEach(t.Context(), []gateway.Charge{charge("ada", "good", 1), tc.charge, charge("ada", "good", 1)})
		if !errors.Is(r[1].Err, tc.want) || r[1].Allowed || !r[0].Allowed || r[2].Remaining != r[0].Remaining-1 {
			t.Errorf("CheckEach: got %+v, want only %v", r, tc.want)
		}
	}
	for _, tokens := range []int64{0, -1, math.MinInt64, math.MaxInt64} {
		for _, err := range []error{c.Refund(t.Context(), "ada", "api", tokens), c.Spend(t.Context(), "ada", "api", tokens)} {
			if !errors.Is(err, gateway.ErrInvalidCost) {
				t.Errorf("moving %d tokens: %v", tokens, err)
			}
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Check(ctx, "ada", "api", 1); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled check: %v", err)
	}
	wantLeft(t, c, "ada", "api", 3)
}

func TestRefundSpendAndReset(t *testing.T) {
	c, ctx := newClient(t, slow("api", 10)), t.Context()
	passes(t, c, "ada", "api", 2)
	err := c.Refund(ctx, "ada", "api", 500)
	wantLeft(t, c, "ada", "api", 10)
	err = errors.Join(err, c.Spend(ctx, "ada", "api", 12))
	if d := check(t, c, "ada", "api", 1); d.Allowed || d.RetryAfter.Round(time.Hour) != 3*time.Hour {
		t.Errorf("overdrawn by 2: %+v", d)
	}
	if err = errors.Join(err, c.Reset(ctx, "ada", "api")); err != nil {
		t.Fatal(err)
	}
	wantLeft(t, c, "ada", "api", 10)
}

func TestAdHocLimitsHaveTheirOwnBuckets(t *testing.T) {
	c := newClient(t, slow("api", 10))
	adHoc := gateway.Charge{ClientKey: "ada", RuleID: "api", Cost: 4, Limit: slowLimit(10)}
	if d, err := c.CheckAll(t.Context(), adHoc); err != nil || d.Remaining != 6 || d.Rate != adHoc.Limit.Rate {
		t.Errorf("%+v, %v", d, err)
	}
	wantLeft(t, c, "ada", "api", 10)
	adHoc.Cost = -1
	if d, err := c.Adjust(t.Context(), adHoc); err != nil || d.Remaining != 7 {
		t.Errorf("after a refund: %+v, %v", d, err)
	}
	if err := c.ResetAdHoc(t.Context(), "ada", "api"); err != nil {
		t.Fatal(err)
	}
	adHoc.Cost = 10
	if d, err := c.CheckAll(t.Context(), adHoc); err != nil || !d.Allowed {
		t.Errorf("after a reset: %+v, %v", d, err)
	}
}

func TestCheckEachKeepsOrderAcrossBatches(t *testing.T) {
	c := newClient(t, slow("api", 2000))
	for i, r := range c.CheckEach(t.Context(), slices.Repeat([]gateway.Charge{charge("ada", "api", 1)}, 2500)) {
		if r.Err != nil || r.Allowed != (i < 2000) || r.Remaining != max(0, 1999-int64(i)) {
			t.Fatalf("charge %d: %+v", i, r)
		}
	}
}

func TestARefusalCostsTheOtherLimitsNothing(t *testing.T) {
	c := newClient(t, slow("user", 5), slow("site", 100))
	all := func(user string) bool {
		d, err := c.CheckAll(t.Context(), charge("*", "site", 1), charge(user, "user", 1))
		return err == nil && d.Allowed
	}
	for i := range 200 {
		if all("ada") != (i < 5) {
			t.Fatalf("request %d", i)
		}
	}
	wantLeft(t, c, "*", "site", 95)

	passes(t, c, "*", "site", 95)
	if all("bob") {
		t.Error("the site's limit did not hold")
	}
	wantLeft(t, c, "bob", "user", 5)
}

func TestMoreRulesOnAKeyThanOneGroupHolds(t *testing.T) {
	var rules []rule.Rule
	var charges []gateway.Charge
	for i := range 300 {
		rules = append(rules, slow(strconv.Itoa(100+i), 2))
		charges = append(charges, charge("ada", rules[i].ID, 1))
	}
	c := newClient(t, rules...)
	passes(t, c, "ada", "399", 1)
	for _, want := range []bool{true, false} {
		if d, err := c.CheckAll(t.Context(), charges...); err != nil || d.Allowed != want {
			t.Errorf("got %+v, %v, want allowed %v", d, err, want)
		}
	}
	wantLeft(t, c, "ada", "100", 1)
}

func TestTheDecisionNamesTheRuleThatBinds(t *testing.T) {
	for _, otherKey := range []string{"ada", "10.0.0.1"} {
		c := newClient(t, rule.Rule{ID: "minute", Rate: "60/min"}, rule.Rule{ID: "hour", Rate: "5/hour"}, rule.Rule{ID: "day", Rate: "6/day"})
		for i := range 6 {
			d, _ := c.CheckAll(t.Context(), charge(otherKey, "minute", 1), charge("ada", "hour", 1))
			if d.RuleID != "hour" || d.Limit != 5 || d.Allowed != (i < 5) || i == 5 && d.RetryAfter.Round(time.Minute) != 12*time.Minute {
				t.Errorf("call %d: %+v", i, d)
			}
		}
		passes(t, c, otherKey, "day", 6)
		if d, _ := c.CheckAll(t.Context(), charge("ada", "hour", 1), charge(otherKey, "day", 1)); d.RuleID != "day" {
			t.Errorf("want the longer of two waits, got %+v", d)
		}
	}
}

func TestABucketNamedTwice(t *testing.T) {
	c := newClient(t, slow("api", 10), slow("other", 10))
	if d, err := c.CheckAll(t.Context(), charge("ada", "api", 2), charge("ada", "api", 3)); err != nil || d.Remaining != 5 {
		t.Errorf("CheckAll pays the sum: %+v, %v", d, err)
	}
	if _, err := c.CheckAll(t.Context(), charge("bob", "api", 6), charge("bob", "api", 6)); !errors.Is(err, gateway.ErrCostExceedsCapacity) {
		t.Errorf("a sum above the capacity: %v", err)
	}
	d, each, err := c.CheckGroups(t.Context(), []gateway.Charge{charge("ada", "api", 1)}, nil, []gateway.Charge{charge("ada", "api", 3)})
	if err != nil || !d.Allowed || each[0].Remaining != 2 || each[1].RuleID != "" || !each[1].Allowed || each[2].Remaining != 2 {
		t.Errorf("CheckGroups pays the largest: %+v, %+v, %v", d, each, err)
	}
	for _, tooMuch := range []int64{3, 11} {
		d, each, err = c.CheckGroups(t.Context(), []gateway.Charge{charge("aaa", "other", 1)}, []gateway.Charge{charge("ada", "api", tooMuch)})
		if err != nil || d.Allowed || !each[0].Allowed || each[0].Remaining != 10 || each[1].Allowed {
			t.Errorf("one group refused at cost %d: %+v, %+v, %v", tooMuch, d, each, err)
		}
	}
}
