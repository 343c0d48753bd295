package report

import (
	"bytes"
	"encoding/xml"
	"strings"
	"testing"

	"github.com/penstock-rl/penstock/bench/internal/load"
)

func TestMedianAndSpread(t *testing.T) {
	for _, c := range []struct {
		unit   Unit
		series Series
		want   string
	}{
		{PerSecond, nil, ""},
		{Bytes, Series{55.56}, "55.6 B"},
		{PerSecond, Series{9e6, 0.95e6, 1.2e6}, "1.2M/s (0.95–9)"},
		{Nanoseconds, Series{4000, 1000, 2000, 3000}, "2.5 µs (1–4)"},
		{Nanoseconds, Series{999, 999, 12345}, "999 ns (999–12345)"},
	} {
		if got := c.unit.spread(c.series); got != c.want {
			t.Errorf("%v: got %q, want %q", c.series, got, c.want)
		}
	}
}

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		goal         Goal
		ours, theirs Series
		want         Outcome
	}{
		"on the floor":        {Goal{Bound: 6}, Series{1, 60, 61}, Series{10}, Met},
		"one good round":      {Goal{Bound: 6}, Series{59, 59.9, 900}, Series{10}, Missed},
		"under the ceiling":   {Goal{Bound: 0.1, AtMost: true}, Series{1}, Series{11}, Met},
		"over the ceiling":    {Goal{Bound: 0.1, AtMost: true}, Series{1}, Series{9}, Missed},
		"no rate was held":    {Goal{Bound: 5}, Series{0}, Series{9}, Missed},
		"no figure of ours":   {Goal{Bound: 0.1, AtMost: true}, nil, Series{9}, Unmeasured},
		"no figure of theirs": {Goal{Bound: 0.1, AtMost: true}, Series{1}, nil, Unmeasured},
		"absolute":            {Goal{Bound: 56, AtMost: true, Absolute: true}, Series{50, 55, 99}, nil, Met},
		"absolute, missed":    {Goal{Bound: 56, AtMost: true, Absolute: true}, Series{57}, Series{200}, Missed},
	} {
		var r Report
		r.Judge(Target{Penstock: c.ours, Other: c.theirs, Goal: &c.goal})
		if got := r.Targets[0].Outcome; got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestOneBrokenRunFailsTheReport(t *testing.T) {
	var r Report
	good := load.Result{Verdict: load.Verdict{Allowed: 10, Refused: 6}}
	r.Account("Redis", good)
	if err := r.Err(); err != nil {
		t.Fatal(err)
	}
	r.Account("Penstock", load.Result{Verdict: load.Verdict{Over: 1}})
	r.Account("Penstock", good)
	if err := r.Err(); err == nil || !strings.Contains(err.Error(), "Penstock") {
		t.Errorf("error %v", err)
	}
	var text strings.Builder
	if err := r.WriteMarkdown(&text); err != nil || strings.Count(text.String(), "BROKEN") != 1 {
		t.Errorf("error %v, text:\n%s", err, &text)
	}
}

func TestSVGIsWellFormedEvenWithZeros(t *testing.T) {
	r := Report{Curves: []*Curve{
		{Shape: "1 gateway", Side: "A & B", Points: []Point{{Series{1e5}, Series{5e4}, Series{2e5}}, {Series{1e6}, Series{9e4}, Series{3e6}}}},
		{Shape: "100 gateways", Side: "Redis", Points: []Point{{Series{0}, Series{0}, Series{0}}}},
	}}
	var svg bytes.Buffer
	if err := r.WriteSVG(&svg); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(svg.Bytes(), new(struct{})); err != nil {
		t.Error(err)
	}
	for _, want := range []string{"1 gateway", "100 gateways", "A &amp; B, p99", "Redis, p50", "300k/s"} {
		if !strings.Contains(svg.String(), want) {
			t.Errorf("the picture lacks %q", want)
		}
	}
}
