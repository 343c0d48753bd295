package suite

import (
	"context"

	"github.com/dustin/go-humanize/english"

	"github.com/penstock-rl/penstock/bench/internal/report"
	"github.com/penstock-rl/penstock/bench/internal/side"
)

// ladder is the open-loop rates of a curve, as shares of the closed-loop peak.
func ladder() []float64 { return []float64{0.05, 0.1, 0.2, 0.4, 0.55, 0.7, 0.85, 1} }

// openLoop finds each side's highest rate within the latency budget.
func (s *suite) openLoop(ctx context.Context, gateways int, ratio float64) error {
	sides, err := s.sides(ctx, side.Penstock, side.Redis)
	if err != nil {
		return err
	}
	from := english.Plural(gateways, "gateway", "")
	c := s.enter(from+", open loop, p99 under "+span(report.LatencyBudget), s.keys, sides...)
	var curves []*report.Curve
	clients := make([]side.Client, len(c))
	for i, e := range c {
		if clients[i], err = s.bestNearPeak(ctx, e, gateways); err != nil {
			return err
		}
		curves = append(curves, &report.Curve{Shape: from, Side: e.side.Name, Points: make([]report.Point, len(ladder()))})
	}
	err = s.alternate(len(c), func(i int) error {
		best, err := s.climb(ctx, c[i], clients[i], gateways, curves[i])
		if err == nil {
			s.record(c[i].row, best)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.report.Curves = append(s.report.Curves, curves...)
	s.judge(c, throughput(), side.Redis, atLeast(ratio))
	return nil
}

func saturating(gateways int) Traffic {
	return Traffic{Gateways: gateways, Callers: max(512/gateways, 8)}
}

// paced has as many callers as reach the peak. Checks that find them all busy
// wait, and that counts as latency. With thousands, one stall of the machine
// starts them all, and their cold stacks then halve what the load's core can do.
func paced(gateways int, rate float64) Traffic {
	traffic := saturating(gateways)
	traffic.Rate = max(1, rate)
	return traffic
}

// bestNearPeak chooses a client's tuning at about the rate where the search ends.
func (s *suite) bestNearPeak(ctx context.Context, e entry, gateways int) (side.Client, error) {
	if len(e.side.Clients) == 1 {
		return e.side.Clients[0], nil
	}
	client, peak, err := s.tryClients(ctx, e, saturating(gateways))
	if err != nil {
		return client, err
	}
	return s.bestClient(ctx, e, paced(gateways, 0.75*peak.PerSecond()))
}

// climb takes one side's turn: it adds a round to the curve, and returns the
// fastest run within the budget.
func (s *suite) climb(ctx context.Context, e entry, client side.Client, gateways int, curve *report.Curve) (sample, error) {
	t, err := s.connect(ctx, e.side, client, e.keys, saturating(gateways))
	if err != nil {
		return sample{}, err
	}
	defer t.close()
	peak, err := t.measure(ctx, saturating(gateways), s.Duration/5)
	if err != nil {
		return sample{}, err
	}
	best, step := sample{}, 0
	err = search(ladder(), func(share float64) (bool, error) {
		got, err := t.run(ctx, t.plan(paced(gateways, share*peak.PerSecond()), s.Duration/2))
		if err != nil {
			return false, err
		}
		if step < len(curve.Points) {
			point := &curve.Points[step]
			point.PerSecond = append(point.PerSecond, got.PerSecond())
			point.P50 = append(point.P50, float64(got.Latency.P50))
			point.P99 = append(point.P99, float64(got.Latency.P99))
			step++
		}
		held := got.Latency.P99 < report.LatencyBudget && got.Counts.Fallback == 0
		if held && got.PerSecond() > best.PerSecond() {
			best = got
		}
		return held, nil
	})
	return best, err
}

// search tries every step of the ladder, since one stall of the machine can fail
// a step below the true limit. It climbs on if the last step holds, and then
// halves the gap above the highest that held.
func search(steps []float64, holds func(share float64) (bool, error)) error {
	const extraSteps, growth, halvings = 4, 1.15, 2
	held, failed := 0.0, 0.0 // failed is the first failure above held, or 0
	try := func(share float64) error {
		ok, err := holds(share)
		if ok {
			held = share
		}
		if failed <= held {
			failed = 0
		}
		if !ok && (failed == 0 || share < failed) {
			failed = share
		}
		return err
	}
	for _, share := range steps {
		if err := try(share); err != nil {
			return err
		}
	}
	for i := 0; i < extraSteps && failed == 0; i++ {
		if err := try(held * growth); err != nil {
			return err
		}
	}
	for i := 0; i < halvings && failed != 0; i++ {
		if err := try((held + failed) / 2); err != nil {
			return err
		}
	}
	return nil
}
