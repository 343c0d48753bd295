package rules_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
)

func TestRulesOnACluster(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, rig.Config{Nodes: 5, Options: rig.Options{Args: patient}})
	for name, test := range map[string]func(*testing.T, *rig.Cluster){
		"live buckets take a new limit":                liveBucketsTakeANewLimit,
		"saving a rule does not refill":                savingDoesNotRefill,
		"a refusal does not outlive a change":          refusalDoesNotOutliveAChange,
		"an override blocks one client":                overrideBlocksOneClient,
		"the 429 names the rule that binds":            refusalNamesTheRuleThatBinds,
		"a blocked user does not drain a shared limit": blockedUserDoesNotDrainASharedLimit,
		"a guesser does not lock out the victim":       guesserDoesNotLockOutTheVictim,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

func liveBucketsTakeANewLimit(t *testing.T, c *rig.Cluster) {
	putRule(t, c.Nodes[0], "lowered", slow(100))
	check(t, c.Nodes[1], "lowered", "k")
	putRule(t, c.Nodes[2], "lowered", slow(10))
	if d := inspect(t, c.Nodes[3], "lowered", "k"); d.Limit != 10 || d.Remaining != 9 {
		t.Errorf("the bucket is %+v", d)
	}
	if got := passes(t, c.Nodes, "lowered", "k", 20); got != 9 {
		t.Errorf("%d more passed, want 9", got)
	}
}

func savingDoesNotRefill(t *testing.T, c *rig.Cluster) {
	putRule(t, c.Nodes[0], "saved", slow(3))
	if got := passes(t, c.Nodes, "saved", "k", 3); got != 3 {
		t.Fatalf("%d passed, want 3", got)
	}
	for i := range 20 {
		// Every other save really changes the rule, though not its limit.
		n := c.Nodes[i%len(c.Nodes)]
		putRule(t, n, "saved", fmt.Sprintf(`{"capacity": 3, "rate": "1/hour", "timeout": "%ds"}`, 5+i/2))
		if check(t, n, "saved", "k").Allowed {
			t.Fatalf("a check passed after save %d", i+1)
		}
	}
	if d := inspect(t, c.Nodes[0], "saved", "k"); d.Remaining != 0 || d.Source != "node" {
		t.Errorf("the bucket is %+v", d)
	}
}

func refusalDoesNotOutliveAChange(t *testing.T, c *rig.Cluster) {
	door, operator := c.Nodes[0], c.Nodes[1]
	putRule(t, operator, "lifted", slow(1))
	for key, lift := range map[string]func(string){
		"raised": func(key string) {
			call(t, operator, http.MethodPut, "/admin/rules/lifted/overrides/"+key, `{"capacity": 2}`, http.StatusOK)
		},
		"reset": func(key string) {
			call(t, operator, http.MethodDelete, "/admin/buckets/lifted/"+key, "", http.StatusNoContent)
		},
	} {
		if got := passes(t, c.Nodes[:1], "lifted", key, 3); got != 1 {
			t.Fatalf("%d passed, want 1", got)
		}
		lift(key)
		eventually(t, func(context.Context) error {
			if d := check(t, door, "lifted", key); !d.Allowed {
				return fmt.Errorf("%s, but still %+v", key, d)
			}
			return nil
		})
	}
}

func overrideBlocksOneClient(t *testing.T, c *rig.Cluster) {
	const client, path = "2001:db8::/64", "/admin/rules/guarded/overrides/2001:db8::%2F64"
	putRule(t, c.Nodes[0], "guarded", slow(3))
	call(t, c.Nodes[1], http.MethodPut, path, `{"capacity": 0}`, http.StatusOK)
	if blocked, other := passes(t, c.Nodes, "guarded", client, 5), passes(t, c.Nodes, "guarded", "other", 5); blocked != 0 || other != 3 {
		t.Errorf("%d of the blocked client's checks passed, and %d of another's", blocked, other)
	}
	call(t, c.Nodes[2], http.MethodPut, path, `{"unlimited": true}`, http.StatusOK)
	if got := passes(t, c.Nodes, "guarded", client, 10); got != 10 {
		t.Errorf("%d of 10 exempt checks passed", got)
	}
}

func request(t *testing.T, s *rig.Server, path, user, ip string) decision {
	t.Helper()
	return decide(t, s, "/v1/check-request", fmt.Sprintf(`{"attributes": {"path": %q, "user": %q, "ip": %q}}`, path, user, ip))
}

func putRequestRule(t *testing.T, c *rig.Cluster, id, path, keyBy string, capacity int, rate string) {
	t.Helper()
	putRule(t, c.Nodes[0], id, fmt.Sprintf(`{"match": {"path": %q}, "key_by": %q, "capacity": %d, "rate": %q}`, path, keyBy, capacity, rate))
}

func refusalNamesTheRuleThatBinds(t *testing.T, c *rig.Cluster) {
	putRequestRule(t, c, "a-minute", "/export", "user", 60, "60/min")
	putRequestRule(t, c, "b-five-minutes", "/export", "user", 5, "1/5m")
	putRequestRule(t, c, "c-hour", "/export", "user", 5, "5/hour")
	for _, n := range c.Nodes {
		if d := request(t, n, "/export", "u", ""); !d.Allowed {
			t.Fatalf("refused early: %+v", d)
		}
	}
	d := request(t, c.Nodes[0], "/export", "u", "")
	if d.Status != http.StatusTooManyRequests || d.RuleID != "c-hour" || d.Limit != 5 || d.RetryAfterMS < 660_000 || d.RetryAfterMS > 720_000 {
		t.Errorf("the sixth request got %+v", d)
	}
}

// ownedApartFrom returns a client key that another node owns.
func ownedApartFrom(c *rig.Cluster, other string) string {
	holders := c.Placement()
	for i := 0; ; i++ {
		if key := fmt.Sprint("user-", i); holders(key)[0] != holders(other)[0] {
			return key
		}
	}
}

func flood(t *testing.T, c *rig.Cluster, requests int, path, user, ip string) (allowed int) {
	t.Helper()
	for i := range requests {
		if request(t, c.Nodes[i%len(c.Nodes)], path, user, ip).Allowed {
			allowed++
		}
	}
	return allowed
}

func blockedUserDoesNotDrainASharedLimit(t *testing.T, c *rig.Cluster) {
	putRequestRule(t, c, "site", "/shop", "global", 100, "1/hour")
	putRequestRule(t, c, "user", "/shop", "user", 5, "1/hour")
	allowed := flood(t, c, 200, "/shop", ownedApartFrom(c, "*"), "")
	if left := inspect(t, c.Nodes[0], "site", "*").Remaining; allowed != 5 || left != 95 {
		t.Errorf("%d passed and the site has %d, want 5 and 95", allowed, left)
	}
}

func guesserDoesNotLockOutTheVictim(t *testing.T, c *rig.Cluster) {
	const guesser = "192.0.2.66"
	putRequestRule(t, c, "login-account", "/login", "user", 20, "1/hour")
	putRequestRule(t, c, "login-ip", "/login", "ip", 5, "1/hour")
	victim := ownedApartFrom(c, guesser)
	if got := flood(t, c, 1000, "/login", victim, guesser); got != 5 {
		t.Errorf("%d guesses passed, want 5", got)
	}
	if d := request(t, c.Nodes[0], "/login", victim, "192.0.2.1"); !d.Allowed {
		t.Errorf("the owner of the account got %+v", d)
	}
}
