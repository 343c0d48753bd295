package report

// Goal is a bound on Penstock's figure, or on its ratio to another.
type Goal struct {
	Bound float64 `json:"bound"`
	// AtMost makes Bound a ceiling. Otherwise it is a floor.
	AtMost bool `json:"at_most"`
	// Absolute applies Bound to Penstock's figure and not to the ratio.
	Absolute bool `json:"absolute"`
}

// Outcome is what became of a Goal.
type Outcome string

// A goal is Unmeasured when a side did not run, or the system gives no such figure.
const (
	Met        Outcome = "met"
	Missed     Outcome = "missed"
	Unmeasured Outcome = "not measured"
)

// Target is one of Penstock's figures beside another side's.
type Target struct {
	Shape    string `json:"shape"`
	Measure  string `json:"measure"`
	Unit     Unit   `json:"unit"`
	Penstock Series `json:"penstock"`
	Against  string `json:"against"`
	Other    Series `json:"other"`
	// Goal is nil for a comparison that is only shown.
	Goal *Goal `json:"goal,omitempty"`

	// Judge fills these in. Ratio is of the medians, and 0 where there is none.
	Ratio   float64 `json:"ratio"`
	Outcome Outcome `json:"outcome,omitempty"`
}

// Judge adds a target to the report with its ratio and outcome.
func (r *Report) Judge(t Target) {
	if t.Other.Median() > 0 {
		t.Ratio = t.Penstock.Median() / t.Other.Median()
	}
	if t.Goal != nil {
		t.Outcome = t.outcome()
	}
	r.Targets = append(r.Targets, t)
}

func (t *Target) outcome() Outcome {
	value := t.Ratio
	switch {
	case len(t.Penstock) == 0, !t.Goal.Absolute && t.Other.Median() <= 0:
		return Unmeasured
	case t.Goal.Absolute:
		value = t.Penstock.Median()
	}
	if t.Goal.AtMost && value <= t.Goal.Bound || !t.Goal.AtMost && value >= t.Goal.Bound {
		return Met
	}
	return Missed
}

func (t *Target) goalText() string {
	if t.Goal == nil {
		return ""
	}
	text := "≥ "
	if t.Goal.AtMost {
		text = "≤ "
	}
	if !t.Goal.Absolute {
		return text + threeDigits(t.Goal.Bound) + "×"
	}
	return text + t.Unit.Format(t.Goal.Bound)
}
