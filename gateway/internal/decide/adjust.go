package decide

import (
	"context"
	"fmt"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/op"
	"github.com/penstock-rl/penstock/gateway/internal/fallback"
	"github.com/penstock-rl/penstock/gateway/internal/tally"
)

// Change is an adjustment or a reset of one bucket.
type Change struct {
	Key, Rule string
	// Limit makes the bucket an ad-hoc one.
	Limit *bucket.Limit
	Verb  op.Verb
	Cost  int64
	// Corrects is the source of the charge that this corrects, if it is known.
	// The change then reaches only the bucket that was charged.
	Corrects tally.Source
}

// Change carries out c, and returns the bucket's item. When no node answers it
// changes the fallback share, and returns ErrUnavailable.
func (r *Run) Change(ctx context.Context, c Change) (*Item, error) {
	if c.Verb == op.Adjust && (c.Cost == 0 || c.Cost > bucket.MaxCapacity || c.Cost < -bucket.MaxCapacity) {
		return nil, fmt.Errorf("%w: the amount must be from 1 to %d", ErrInvalidCost, bucket.MaxCapacity)
	}
	it, err := r.resolve(c.Key, c.Rule, c.Limit)
	switch {
	case err != nil:
		return nil, err
	case it.Source == tally.Unavailable:
		return nil, fmt.Errorf("%w: no rules have been loaded", ErrUnavailable)
	case it.Decided():
		return it, nil
	}
	it.Op.Verb, it.Op.Cost = c.Verb, c.Cost
	if c.Corrects == tally.Fallback {
		r.changeShare(it)
		return it, nil
	}

	r.timeout, r.ops = it.rule.timeout, append(r.ops[:0], it.Op)
	if c.Verb == op.Reset {
		// A reset has no fallback, and no request is waiting for it.
		r.timeout = max(r.timeout, returnTimeout)
	}
	if err := r.send(ctx); err != nil {
		return nil, err
	}
	r.engine.denied.Forget(it.id, false)
	switch result := r.results[0]; {
	case result.Status == op.Forbidden:
		return nil, ErrForbidden
	case result.Status.Decided():
		if c.Verb == op.Reset {
			r.engine.leases.Discard(it.id)
			r.changeShare(it)
		}
		it.Result, it.Source = result, tally.Node
		return it, nil
	case r.engine.closed.Load():
		return nil, ErrClosed
	}
	if c.Corrects == tally.None {
		r.changeShare(it)
	}
	return nil, ErrUnavailable
}

func (r *Run) changeShare(it *Item) {
	if e := r.engine; e.remote() && !it.rule.closed {
		it.Result, it.Source = fallback.Apply(e.cfg.Shares, it.Op, e.share(it.rule)), tally.Fallback
	}
}
