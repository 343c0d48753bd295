package suite

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/penstock-rl/penstock/bench/internal/load"
	"github.com/penstock-rl/penstock/bench/internal/report"
	"github.com/penstock-rl/penstock/bench/internal/side"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/gateway/httplimit"
)

const middlewareRules = 500

// middleware times requests through httplimit, and takes off the time of the
// check alone. The limiter is in this process, so on one core time is CPU time.
func (s *suite) middleware(ctx context.Context) error {
	if !slices.Contains(s.Kinds, side.Penstock) {
		return nil
	}
	rules := endpointRules()
	limiter, err := gateway.New(gateway.Config{Rules: rules})
	if err != nil {
		return err
	}
	defer limiter.Close()

	const apiKey = "a-client"
	matching := rules[len(rules)/2].ID
	served := false
	handler := httplimit.New(limiter, httplimit.Config{
		Identify: func(r *http.Request) gateway.Attributes {
			return gateway.Attributes{"api_key": r.Header.Get("Authorization"), "plan": "free"}
		},
	})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		decision, _ := httplimit.FromContext(r.Context())
		served = decision.RuleID == matching
	}))
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/api/"+matching+"/42/items", nil)
	request.Header.Set("Authorization", apiKey)
	response := httptest.NewRecorder()

	steps := []func() error{
		func() error {
			clear(response.Header())
			served = false
			if handler.ServeHTTP(response, request); !served {
				return errors.New("the request did not pass under the one rule that matches it")
			}
			return nil
		},
		func() error {
			_, err := limiter.Check(ctx, apiKey, matching, 1)
			return err
		},
	}
	times := make([]report.Series, len(steps))
	err = s.alternate(len(steps), func(i int) error {
		each, err := timeEach(steps[i], s.Duration/3)
		times[i] = append(times[i], each)
		return err
	})
	if err != nil {
		return err
	}
	var own report.Series
	for round := range s.Rounds {
		own = append(own, max(0, times[0][round]-times[1][round]))
	}
	s.report.Judge(report.Target{
		Shape:   fmt.Sprintf("middleware, %d rules, one matching", middlewareRules),
		Measure: "CPU beside the check", Unit: report.Nanoseconds, Penstock: own,
		Against: "a check in the process", Other: times[1],
		Goal: &report.Goal{Bound: float64(2 * time.Microsecond), AtMost: true, Absolute: true},
	})
	return nil
}

// endpointRules returns a rule for each of many endpoints, told apart only by path.
func endpointRules() []rule.Rule {
	limit := load.Limit(false)
	rules := make([]rule.Rule, middlewareRules)
	for i := range rules {
		id := fmt.Sprint("endpoint-", i)
		rules[i] = rule.Rule{
			ID: id, KeyBy: []string{"api_key"}, Capacity: limit.Capacity, Rate: limit.Rate.String(),
			Match: rule.Match{
				"path": {Values: []string{"/api/" + id + "/{id}/*"}},
				"plan": {Values: []string{"free", "trial"}},
			},
		}
	}
	return rules
}

// timeEach repeats a step for about d, and returns the nanoseconds that one took.
func timeEach(step func() error, d time.Duration) (float64, error) {
	const between = 1000 // steps between readings of the clock
	start := time.Now()
	for done := between; ; done += between {
		for range between {
			if err := step(); err != nil {
				return 0, err
			}
		}
		if elapsed := time.Since(start); elapsed >= d {
			return float64(elapsed) / float64(done), nil
		}
	}
}
