// Package gateway is the Go client of Penstock, a distributed rate limiter.
//
// A [Client] keeps the rules in memory and one connection to each node.
// Concurrent calls share batches, so make one Client for the whole program:
//
//	limiter, err := gateway.New(gateway.Config{Nodes: []string{"10.0.0.1:7420"}})
//	if err != nil {
//		return err
//	}
//	defer limiter.Close()
//
//	d, err := limiter.Check(ctx, apiKey, "free-plan", 1)
//	if err == nil && !d.Allowed {
//		// Refuse, and say to come back in d.RetryAfter.
//	}
//
// With [Config.Rules] in place of nodes, the same calls limit within one process.
// Package httplimit has middleware for net/http, and package prom has metrics.
//
// A refusal and an outage are decisions, not errors. When no node answers in
// time, a rule that fails open is decided from this gateway's share of its limit,
// and one that fails closed refuses; [Decision.Source] tells which. The errors of
// a check are the caller's own, and leave every bucket as it was. The exception
// is a context that ends while a node is being asked: that check may be charged.
package gateway
