package gateway_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

func slow(id string, capacity int64) rule.Rule {
	return rule.Rule{ID: id, Capacity: capacity, Rate: "1/hour"}
}

func slowLimit(capacity int64) *bucket.Limit {
	return &bucket.Limit{Capacity: capacity, Rate: bucket.Rate{Tokens: 1, Per: time.Hour}}
}

func charge(key, ruleID string, cost int64) gateway.Charge {
	return gateway.Charge{ClientKey: key, RuleID: ruleID, Cost: cost}
}

func open(t testing.TB, cfg gateway.Config) *gateway.Client {
	t.Helper()
	c, err := gateway.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func newClient(t testing.TB, rules ...rule.Rule) *gateway.Client {
	t.Helper()
	return open(t, gateway.Config{Rules: rules})
}

func check(t *testing.T, c *gateway.Client, key, ruleID string, cost int64) gateway.Decision {
	t.Helper()
	d, err := c.Check(t.Context(), key, ruleID, cost)
	if err != nil {
		t.Error(err)
	}
	return d
}

// passes makes so many checks of cost 1, and counts those allowed.
func passes(t *testing.T, c *gateway.Client, key, ruleID string, checks int) (n int) {
	t.Helper()
	for range checks {
		if check(t, c, key, ruleID, 1).Allowed {
			n++
		}
	}
	return n
}

func wantLeft(t *testing.T, c *gateway.Client, key, ruleID string, want int64) {
	t.Helper()
	d, err := c.CheckAll(t.Context(), gateway.Charge{ClientKey: key, RuleID: ruleID, Cost: 1, Peek: true})
	if err != nil || d.Remaining != want {
		t.Errorf("%s has %d left under %s (error %v), want %d", key, d.Remaining, ruleID, err, want)
	}
}

// deadNode returns the address of a listener that hangs up on everyone.
func deadNode(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			conn.Close()
		}
	}()
	return l.Addr().String()
}

func TestBadConfigNamesTheCause(t *testing.T) {
	rules := []rule.Rule{slow("api", 1)}
	for want, cfg := range map[string]gateway.Config{
		"set Nodes to use": {},
		"not both":         {Nodes: []string{deadNode(t)}, Rules: rules},
		"timeout":          {Rules: rules, Timeout: -1},
		"gateways":         {Rules: rules, Gateways: -1},
		`"127.0.0.1" is`:   {Nodes: []string{"127.0.0.1"}},
		`"http://`:         {Nodes: []string{"http://127.0.0.1:1"}},
		"rate":             {Rules: []rule.Rule{{ID: "api", Rate: "fast"}}},
	} {
		if _, err := gateway.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestWithoutRules(t *testing.T) {
	for _, refuse := range []bool{false, true} {
		var log bytes.Buffer
		addr := deadNode(t)
		c := open(t, gateway.Config{Nodes: []string{addr}, RefuseWithoutRules: refuse, Logger: slog.New(slog.NewTextHandler(&log, nil))})

		request, err := c.CheckRequest(t.Context(), gateway.Attributes{"path": "/"})
		for _, d := range []gateway.Decision{request, check(t, c, "ada", "any-rule", 1)} {
			if err != nil || d.Allowed == refuse || d.Source != gateway.SourceUnavailable {
				t.Errorf("refuse %v: %+v, %v", refuse, d, err)
			}
		}
		if _, ok := c.Match(nil); ok || c.Ready() {
			t.Error("the client claims to have rules")
		}
		for _, err := range []error{c.Reset(t.Context(), "ada", "any-rule"), c.Refresh(t.Context())} {
			if !errors.Is(err, gateway.ErrUnavailable) {
				t.Errorf("got %v, want ErrUnavailable", err)
			}
		}
		adHoc := gateway.Charge{ClientKey: "ada", RuleID: "ns", Cost: 1, Limit: slowLimit(1)}
		if r := c.CheckEach(t.Context(), []gateway.Charge{adHoc, adHoc}); !r[0].Allowed || r[1].Allowed || r[1].Source != gateway.SourceFallback {
			t.Errorf("an ad-hoc limit needs no rules, but got %+v", r)
		}

		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		err = c.WaitReady(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), addr) {
			t.Errorf("WaitReady: %v", err)
		}
		c.Close()
		if n := strings.Count(log.String(), "NO RULES"); n != 1 {
			t.Errorf("want one loud line, got:\n%s", &log)
		}
	}
}

func TestCloseUnderLoad(t *testing.T) {
	c := newClient(t, slow("api", 1e9), slow("pace", 1))
	var callers, started sync.WaitGroup
	for i := range 8 {
		started.Add(1)
		callers.Go(func() {
			started.Done()
			var err error
			for err == nil {
				if i%2 == 0 {
					err = c.Wait(t.Context(), "ada", "pace", 1)
				} else if d, e := c.Check(t.Context(), "ada", "api", 1); e == nil && !d.Allowed {
					t.Errorf("closing caused a refusal: %+v", d)
				} else {
					err = e
				}
			}
			if !errors.Is(err, gateway.ErrClosed) {
				t.Errorf("got %v, want ErrClosed", err)
			}
		})
	}
	started.Wait()
	c.Close()
	callers.Wait()
	if err := c.WaitReady(t.Context()); !errors.Is(err, gateway.ErrClosed) {
		t.Errorf("WaitReady: %v", err)
	}
}

func TestStatsCountEnforcedAndShadowRules(t *testing.T) {
	shadow := slow("trial", 10)
	shadow.Shadow = true
	c := newClient(t, slow("api", 10), shadow)
	if a, s := passes(t, c, "ada", "api", 100), passes(t, c, "ada", "trial", 100); a != 10 || s != 100 {
		t.Errorf("%d passed the rule and %d the shadow rule", a, s)
	}
	wantLeft(t, c, "ada", "api", 0)
	got := c.Stats().Decisions
	if len(got) != 2 ||
		got[0] != (gateway.DecisionStats{RuleID: "api", Source: gateway.SourceNode, Allowed: 10, Refused: 90}) ||
		got[1] != (gateway.DecisionStats{RuleID: "trial", Source: gateway.SourceNode, Allowed: 10, WouldRefuse: 90}) {
		t.Errorf("%+v", got)
	}
}
