package decide

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-rl/penstock/bucket/op"
	"github.com/penstock-rl/penstock/gateway/internal/deny"
	"github.com/penstock-rl/penstock/gateway/internal/fallback"
	"github.com/penstock-rl/penstock/gateway/internal/flight"
	"github.com/penstock-rl/penstock/gateway/internal/lease"
	"github.com/penstock-rl/penstock/gateway/internal/tally"
)

const (
	// maxWaits is how often a run waits for another's answer before it asks.
	maxWaits = 4
	// grace is the least that a round trip is given, so that a node that used up
	// the timeout does not make a healthy one look dead too.
	grace = time.Millisecond
)

// startClock makes all later round trips share one timeout.
func (r *Run) startClock() {
	if r.started.IsZero() {
		r.started = time.Now()
	}
}

func (r *Run) timeLeft() time.Duration {
	if r.started.IsZero() {
		return r.timeout
	}
	return r.timeout - time.Since(r.started)
}

// lookAside decides a take from its lease or the deny cache if it can. If not,
// the run may become the one that asks for everybody, or be told what to wait for.
func (r *Run) lookAside(it *Item) *flight.Landing {
	e := r.engine
	if it.Op.Verb != op.Take {
		return nil
	}
	leased := it.lease > it.Op.Cost
	if leased {
		if r.takeFromLease(it, 0); it.Decided() {
			return nil
		}
	}
	timeout := r.timeout
	if r.waits >= maxWaits {
		timeout = 0
	}
	verdict, landing := e.denied.Consult(it.id, &it.Op, timeout, &it.Result)
	switch {
	case verdict == deny.Hit:
		it.Source = tally.Cache
	case verdict == deny.Ask:
		it.asksForAll = true
		r.flights++
	case verdict == deny.Miss && leased:
		return r.takeFromLease(it, timeout)
	}
	return landing
}

func (r *Run) takeFromLease(it *Item, timeout time.Duration) *flight.Landing {
	verdict, landing := r.engine.leases.Take(it.id, &it.Op, it.lease, timeout, &it.Result)
	switch verdict {
	case lease.Served:
		it.Source, it.Charged = tally.Lease, true
	case lease.Fetch:
		it.fetchesLease = true
		r.flights++
	}
	return landing
}

// await waits for another run's answer and looks again, as often as need be. A
// run with flights of its own does not wait: two could wait for each other.
func (r *Run) await(ctx context.Context, it *Item, landing *flight.Landing) error {
	for ; landing != nil && r.flights == 0; landing = r.lookAside(it) {
		began := time.Now()
		select {
		case <-landing.Done:
		case <-ctx.Done():
			return ctx.Err()
		}
		r.waits++
		if landing.Unanswered {
			r.waits = maxWaits
			if r.started.IsZero() {
				r.started = began
			}
		}
	}
	return nil
}

// send has the backend carry out r.ops, and fills in r.results.
func (r *Run) send(ctx context.Context) error {
	r.results = slices.Grow(r.results[:0], len(r.ops))[:len(r.ops)]
	call := op.Call{Timeout: max(r.timeLeft(), min(grace, r.timeout)), RulesVersion: r.rules.version}
	return r.engine.cfg.Backend.Do(ctx, call, r.ops, r.results)
}

// ask decides items in one round trip, or two if a lease does not fit. With
// atomic set, neighbours that share a key succeed or fail together.
func (r *Run) ask(ctx context.Context, items []*Item, atomic bool) error {
	r.ops = r.ops[:0]
	groupLen := 0
	for i, it := range items {
		r.ops = append(r.ops, it.Op)
		if it.fetchesLease {
			r.ops[i].Cost = it.lease
			r.startClock()
		}
		if groupLen++; atomic && groupLen < op.MaxGroup && i+1 < len(items) && sameGroup(it, items[i+1]) {
			r.ops[i].Linked = true
		} else {
			groupLen = 0
		}
	}
	if err := r.send(ctx); err != nil {
		return err
	}
	var again []*Item
	for i := 0; i < len(items); {
		end := i + op.GroupLen(r.ops[i:])
		if r.flights > 0 && r.dropUnfitLeases(items[i:end], r.results[i:end]) {
			again = append(again, items[i:end]...)
			i = end
		}
		for ; i < end; i++ {
			r.record(items[i], &r.results[i])
		}
	}
	if len(again) > 0 {
		return r.ask(ctx, again, atomic)
	}
	return nil
}

func sameGroup(a, b *Item) bool { return a.Op.Key == b.Op.Key && !a.rule.shadow && !b.rule.shadow }

// dropUnfitLeases turns the leases that a node refused into plain checks, and
// reports whether there were any.
func (r *Run) dropUnfitLeases(group []*Item, results []op.Result) (dropped bool) {
	for i, it := range group {
		if it.fetchesLease && results[i].Status == op.Refused {
			r.engine.leases.Observe(it.id, &results[i])
			r.land(it)
			dropped = true
		}
	}
	return dropped
}

// record decides an item by the backend's result.
func (r *Run) record(it *Item, result *op.Result) {
	e := r.engine
	if !result.Status.Decided() {
		it.unanswered = true
		r.fallBack(it)
		r.land(it)
		return
	}
	it.Result, it.Source = *result, tally.Node
	take := it.Op.Verb == op.Take
	switch result.Status {
	case op.Allowed:
		it.Charged = take
		if take {
			// A larger cost may have been refused earlier in the same batch.
			e.denied.Spent(it.id, it.Op.Cost)
		}
	case op.Withheld:
		it.Result.Status = op.Allowed
	case op.Refused:
		if take && e.remote() {
			e.denied.Refused(it.id, &it.Op, result)
		}
	}
	if it.lease > 0 {
		e.leases.Observe(it.id, result)
	}
	if r.flights > 0 {
		r.land(it)
	}
}

func (r *Run) fallBack(it *Item) {
	if e := r.engine; !it.rule.closed && e.remote() {
		it.Result, it.Source = fallback.Apply(e.cfg.Shares, it.Op, e.share(it.rule)), tally.Fallback
		it.Charged = it.Result.Status == op.Allowed && it.Op.Verb == op.Take
	}
	if !it.Result.Status.Decided() {
		it.refuse(tally.Unavailable, outageWait)
	}
}

// land ends the item's flight, if it has one, with whatever it has learned.
func (r *Run) land(it *Item) {
	e, answered := r.engine, it.Source == tally.Node
	switch {
	case it.fetchesLease:
		var spare int64
		if answered && it.Charged {
			spare = it.lease - it.Op.Cost
			it.Result.Remaining += spare
		}
		e.leases.Fetched(it.id, spare, it.unanswered)
	case !it.asksForAll:
		return
	case !answered:
		e.denied.Forget(it.id, it.unanswered)
	case !it.Refused():
		e.denied.Allowed(it.id, it.Result.Remaining)
	}
	it.fetchesLease, it.asksForAll = false, false
	r.flights--
}

// finish ends the flights that are still open, and returns the run's error.
func (r *Run) finish(err error) error {
	for i := 0; r.flights > 0; i++ {
		r.land(&r.Items[i])
	}
	// Closing the backend looks like an outage to the checks that were under way.
	if err == nil && r.engine.closed.Load() && slices.ContainsFunc(r.order, func(it *Item) bool { return it.unanswered }) {
		return ErrClosed
	}
	return err
}
