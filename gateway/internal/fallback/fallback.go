// Package fallback decides checks while no node answers, from this gateway's
// share of each limit. What it grants is extra: the nodes never hear of it.
package fallback

import (
	"math"
	"time"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/op"
	"github.com/penstock-rl/penstock/gateway/internal/local"
)

// Apply carries out o on the given fraction of its limit.
//
// A cost above the share's capacity needs a full bucket and overdraws it. So a
// share is never too small for one request, and still holds to its rate.
func Apply(buckets *local.Table, o op.Op, fraction float64) op.Result {
	o.Limit, o.Linked = Share(o.Limit, fraction), false
	ops, n := [2]op.Op{o, o}, 1
	if excess := o.Cost - o.Limit.Capacity; excess > 0 && o.Limit.Capacity > 0 {
		switch o.Verb {
		case op.Take:
			ops[0].Cost, ops[0].Linked = o.Limit.Capacity, true
			ops[1].Cost, ops[1].Verb = excess, op.Adjust
			n = 2
		case op.Peek:
			ops[0].Cost = o.Limit.Capacity
		}
	}
	var results [2]op.Result
	buckets.Apply(ops[:n], results[:n])
	if results[0].Status != op.Allowed {
		return results[0]
	}
	return results[n-1]
}

// Share returns a fraction of a limit: at least one token, and one a year.
func Share(l bucket.Limit, fraction float64) bucket.Limit {
	if fraction >= 1 || l.Capacity == 0 {
		return l
	}
	// The nudge keeps 100 × 0.29 from rounding down to 28.
	l.Capacity = max(1, int64(float64(l.Capacity)*fraction*(1+1e-14)))

	const year = 365 * 24 * time.Hour
	if l.Rate.Per < time.Millisecond {
		// A longer period loses less to the rounding below.
		l.Rate = bucket.Rate{Tokens: l.Rate.Tokens * 1e6, Per: l.Rate.Per * 1e6}
	}
	if per := math.Round(float64(l.Rate.Per) / fraction); per <= float64(year) {
		l.Rate.Per = time.Duration(per)
	} else {
		l.Rate = bucket.Rate{Tokens: max(1, int64(float64(l.Rate.Tokens)*float64(year)/per)), Per: year}
	}
	return l
}
