package suite

import (
	"context"
	"time"

	"github.com/penstock-rl/penstock/bench/internal/load"
	"github.com/penstock-rl/penstock/bench/internal/report"
	"github.com/penstock-rl/penstock/bench/internal/side"
)

// entry is a side in a comparison, and its figures.
type entry struct {
	side *side.Side
	keys *load.Keys
	row  *report.Row
}

// comparison is the sides that run one shape.
type comparison []entry

// enter adds a row for each side to the report.
func (s *suite) enter(shape string, keys *load.Keys, sides ...*side.Side) comparison {
	var c comparison
	for _, each := range sides {
		row := &report.Row{Shape: shape, Side: each.Name}
		s.report.Rows = append(s.report.Rows, row)
		c = append(c, entry{each, keys, row})
	}
	return c
}

// row returns the figures of a kind of side, which are empty if it did not run.
func (c comparison) row(kind side.Kind) *report.Row {
	for _, e := range c {
		if e.side.Kind == kind {
			return e.row
		}
	}
	return &report.Row{Side: string(kind)}
}

// compareStanding runs the traffic on the shared sides.
func (s *suite) compareStanding(ctx context.Context, traffic Traffic, d time.Duration, kinds ...side.Kind) (comparison, error) {
	sides, err := s.sides(ctx, kinds...)
	if err != nil {
		return nil, err
	}
	c := s.enter(traffic.String(), s.keys, sides...)
	return c, s.compare(ctx, c, traffic, d)
}

func (s *suite) compare(ctx context.Context, c comparison, traffic Traffic, d time.Duration) error {
	clients := make([]side.Client, len(c))
	for i, e := range c {
		var err error
		if clients[i], err = s.bestClient(ctx, e, traffic); err != nil {
			return err
		}
	}
	return s.alternate(len(c), func(i int) error {
		round, err := s.takeTurn(ctx, c[i], clients[i], traffic, d)
		if err == nil {
			s.record(c[i].row, round)
		}
		return err
	})
}

func (s *suite) takeTurn(ctx context.Context, e entry, client side.Client, traffic Traffic, d time.Duration) (sample, error) {
	t, err := s.connect(ctx, e.side, client, e.keys, traffic)
	if err != nil {
		return sample{}, err
	}
	defer t.close()
	return t.measure(ctx, traffic, d)
}

// bestClient tries each tuning of a side's client, since which does best depends
// on the shape and the machine. They differ only where callers share a gateway.
func (s *suite) bestClient(ctx context.Context, e entry, traffic Traffic) (side.Client, error) {
	if len(e.side.Clients) == 1 || traffic.Callers == 1 {
		return e.side.Clients[0], nil
	}
	client, _, err := s.tryClients(ctx, e, traffic)
	return client, err
}

// tryClients returns the tuning with the most checks a second, or in an open loop
// with the lowest p50, which a trial this short tells more surely than p99.
func (s *suite) tryClients(ctx context.Context, e entry, traffic Traffic) (winner side.Client, best sample, _ error) {
	for i, client := range e.side.Clients {
		trial, err := s.takeTurn(ctx, e, client, traffic, s.Duration/5)
		if err != nil {
			return winner, best, err
		}
		better, figure := trial.PerSecond() > best.PerSecond(), report.PerSecond.Format(trial.PerSecond())
		if traffic.Rate > 0 {
			better, figure = trial.Latency.P50 < best.Latency.P50, "p50 "+span(trial.Latency.P50)
		}
		s.progress("%s, trying %s: %s", e.side.Name, client.Name, figure)
		if i == 0 || better {
			winner, best = client, trial
		}
	}
	e.row.Client = winner.Name
	return winner, best, nil
}

// measure is a figure of a row that a target may be set on.
type measure struct {
	name string
	unit report.Unit
	of   func(*report.Row) report.Series
}

func throughput() measure {
	return measure{"checks a second", report.PerSecond, func(r *report.Row) report.Series { return r.PerSecond }}
}

func serverCPU() measure {
	return measure{"server CPU a check", report.Nanoseconds, func(r *report.Row) report.Series { return r.ServerCPU }}
}

func medianLatency() measure {
	return measure{"p50", report.Nanoseconds, func(r *report.Row) report.Series { return r.P50 }}
}

func atLeast(ratio float64) *report.Goal { return &report.Goal{Bound: ratio} }
func atMost(ratio float64) *report.Goal  { return &report.Goal{Bound: ratio, AtMost: true} }

// judge sets Penstock's figure beside that of another kind of side.
func (s *suite) judge(c comparison, m measure, against side.Kind, goal *report.Goal) {
	s.judgeRows(c.row(side.Penstock), c.row(against), m, goal)
}

func (s *suite) judgeRows(ours, other *report.Row, m measure, goal *report.Goal) {
	if ours.Shape == "" {
		return // Penstock was not among the sides
	}
	s.report.Judge(report.Target{
		Shape: ours.Shape, Measure: m.name, Unit: m.unit, Penstock: m.of(ours), Against: other.Side, Other: m.of(other), Goal: goal,
	})
}
