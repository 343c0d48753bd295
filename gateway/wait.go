package gateway

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/penstock-rl/penstock/bucket/op"
	"github.com/penstock-rl/penstock/gateway/internal/decide"
	"github.com/penstock-rl/penstock/gateway/internal/queue"
)

const (
	// maxNap lets a waiter notice a reset or a raised limit.
	maxNap    = time.Second
	maxJitter = 10 * time.Millisecond
)

// Wait blocks until it has taken cost tokens, to pace outbound calls. One
// client's waiters are served in the order in which they came, and different
// clients have equal chances. Nothing is reserved, so a waiter that gives up
// holds no tokens. Under a rule that fails closed, Wait sits out an outage.
func (c *Client) Wait(ctx context.Context, clientKey, ruleID string, cost int64) error {
	line := queue.Bucket{Rule: ruleID, Key: clientKey}
	var nap time.Duration
	if c.waiters.Empty(line) {
		var err error
		if nap, err = c.tryOnce(ctx, line, cost); nap == 0 {
			return err
		}
	} else if err := c.vet(ctx, line, cost); err != nil {
		return err
	}
	due := time.Now().Add(nap)
	return c.waiters.Do(ctx, line, func() (err error) {
		for nap = time.Until(due); ; {
			if nap > 0 {
				// Without jitter the gateway nearest to the node would get every token.
				if err = c.sleep(ctx, nap+rand.N(min(nap/20, maxJitter)+1)); err != nil {
					return err
				}
			}
			if nap, err = c.tryOnce(ctx, line, cost); nap == 0 {
				return err
			}
		}
	})
}

// vet finds a bad argument now, and not at the front of the line.
func (c *Client) vet(ctx context.Context, b queue.Bucket, cost int64) error {
	run, err := c.engine.Begin(ctx)
	if err != nil {
		return err
	}
	defer run.End()
	return run.Add(b.Key, b.Rule, cost, false, nil)
}

// tryOnce returns how long to sleep after a refusal, and otherwise 0.
func (c *Client) tryOnce(ctx context.Context, b queue.Bucket, cost int64) (time.Duration, error) {
	run, err := c.engine.Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer run.End()
	run.Patient = true
	if err := run.Add(b.Key, b.Rule, cost, false, nil); err != nil {
		return 0, err
	}
	// A check that was abandoned midway could not be refunded, so it runs to its end.
	steady := context.WithoutCancel(ctx)
	if err := run.Each(steady); err != nil {
		return 0, err
	}
	it := &run.Items[0]
	if it.Refused() && !it.Shadow() {
		return min(max(it.Result.RetryAfter, 1), maxNap), nil
	}
	if err = ctx.Err(); err != nil && it.Charged {
		// If the refund is lost too, the bucket refills by itself.
		_, _ = c.change(steady, decide.Change{Key: b.Key, Rule: b.Rule, Verb: op.Adjust, Cost: -cost, Corrects: it.Source})
	}
	return 0, err
}
