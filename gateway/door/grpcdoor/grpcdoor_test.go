package grpcdoor

import (
	"slices"
	"strconv"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/gateway/door/internal/doortest"
	"github.com/penstock-rl/penstock/rpc"
)

func connect(t *testing.T, limiter *gateway.Client) rpc.LimiterClient {
	return rpc.NewLimiterClient(doortest.Dial(t, func(s *grpc.Server) { Register(s, limiter) }))
}

func newClient(t *testing.T) rpc.LimiterClient {
	return connect(t, doortest.Limiter(t,
		rule.Rule{ID: "api", Capacity: 10, Rate: "1/hour"},
		rule.Rule{ID: "user", Rate: "2/hour", KeyBy: []string{"user"}},
	))
}

func TestDecisions(t *testing.T) {
	c, ctx := newClient(t), t.Context()
	want := func(allowed bool, ruleID string, remaining int64) func(*rpc.Decision, error) {
		return func(d *rpc.Decision, err error) {
			t.Helper()
			if err != nil || d.Allowed != allowed || d.RuleId != ruleID || d.Remaining != remaining ||
				d.Source != rpc.Source_SOURCE_NODE || allowed != (d.RetryAfterMs == 0) || d.Limit == 0 || d.ResetAfterMs == 0 {
				t.Fatalf("got %v, %v; want allowed=%v by %s with %d left", d, err, allowed, ruleID, remaining)
			}
		}
	}
	want(true, "api", 9)(c.Check(ctx, &rpc.Charge{ClientKey: "a", RuleId: "api"}))
	want(true, "api", 9)(c.Check(ctx, &rpc.Charge{ClientKey: "a", RuleId: "api", Peek: true}))
	if r, err := c.Spend(ctx, &rpc.SpendRequest{ClientKey: "a", RuleId: "api", Cost: 6}); r.GetRemaining() != 3 {
		t.Fatal(r, err)
	}
	if r, err := c.Refund(ctx, &rpc.RefundRequest{ClientKey: "a", RuleId: "api"}); r.GetRemaining() != 4 {
		t.Fatal(r, err)
	}
	want(false, "api", 4)(c.CheckAll(ctx, &rpc.CheckAllRequest{Checks: []*rpc.Charge{
		{ClientKey: "b", RuleId: "user"}, {ClientKey: "a", RuleId: "api", Cost: 5},
	}}))
	want(true, "user", 1)(c.CheckRequest(ctx, &rpc.CheckRequestRequest{Attributes: map[string]string{"user": "b"}}))
	if d, err := c.CheckRequest(ctx, &rpc.CheckRequestRequest{}); !d.GetAllowed() || d.GetSource() != rpc.Source_SOURCE_NONE {
		t.Errorf("with no rule that applies: %v, %v", d, err)
	}
}

func codeOf[Reply any](_ Reply, err error) codes.Code { return status.Code(err) }

func TestErrorsHaveTheirCodesAndSpendNothing(t *testing.T) {
	c, ctx := newClient(t), t.Context()
	good, unknown := &rpc.Charge{ClientKey: "a", RuleId: "api"}, &rpc.Charge{ClientKey: "a", RuleId: "nope"}
	many := map[string]string{}
	for i := range 257 {
		many[strconv.Itoa(i)] = "x"
	}
	for name, got := range map[string]codes.Code{
		"no key":          codeOf(c.Check(ctx, &rpc.Charge{RuleId: "api"})),
		"no rule":         codeOf(c.Check(ctx, &rpc.Charge{ClientKey: "a"})),
		"never fits":      codeOf(c.Check(ctx, &rpc.Charge{ClientKey: "a", RuleId: "api", Cost: 11})),
		"negative refund": codeOf(c.Refund(ctx, &rpc.RefundRequest{ClientKey: "a", RuleId: "api", Cost: -1})),
		"no checks":       codeOf(c.CheckAll(ctx, &rpc.CheckAllRequest{})),
		"many checks":     codeOf(c.CheckAll(ctx, &rpc.CheckAllRequest{Checks: slices.Repeat([]*rpc.Charge{unknown}, 257)})),
		"many attributes": codeOf(c.CheckRequest(ctx, &rpc.CheckRequestRequest{Attributes: many})),
	} {
		if got != codes.InvalidArgument {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if got := codeOf(c.CheckAll(ctx, &rpc.CheckAllRequest{Checks: []*rpc.Charge{good, unknown}})); got != codes.NotFound {
		t.Errorf("unknown rule: got %v", got)
	}
	if d, err := c.Check(ctx, good); d.GetRemaining() != 9 {
		t.Errorf("the first good check: %v, %v", d, err)
	}
}

func TestAnOutageIsADecision(t *testing.T) {
	c := connect(t, doortest.WithoutRules(t, true))
	d, err := c.Check(t.Context(), &rpc.Charge{ClientKey: "a", RuleId: "api"})
	if err != nil || d.Allowed || d.Source != rpc.Source_SOURCE_UNAVAILABLE {
		t.Errorf("got %v, %v", d, err)
	}
	if got := codeOf(c.Spend(t.Context(), &rpc.SpendRequest{ClientKey: "a", RuleId: "api"})); got != codes.Unavailable {
		t.Errorf("a spend that no node confirmed: got %v", got)
	}
}
