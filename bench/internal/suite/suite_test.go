package suite

import (
	"slices"
	"testing"
)

func TestSearchFindsTheHighestRateThatHolds(t *testing.T) {
	for name, c := range map[string]struct {
		limit, stallAt float64
	}{
		"between steps":         {limit: 0.64},
		"a stall on the way":    {limit: 0.64, stallAt: 0.2},
		"above the ladder":      {limit: 1.25},
		"below the first step":  {limit: 0.04},
		"not even the smallest": {limit: 0},
	} {
		best := 0.0
		var tried []float64
		err := search(ladder(), func(share float64) (bool, error) {
			tried = append(tried, share)
			if share > c.limit || share == c.stallAt {
				return false, nil
			}
			best = max(best, share)
			return true, nil
		})
		if err != nil || best < 0.9*c.limit {
			t.Errorf("%s: found %v of %v by trying %v, error %v", name, best, c.limit, tried, err)
		}
		if !slices.Equal(tried[:len(ladder())], ladder()) {
			t.Errorf("%s: the curve's steps must come first, got %v", name, tried)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	const output = `"test","rps","avg_latency_ms"` + "\n" + `"RL.TAKE pb:__rand_int__ 10 1","123456.70","0.5"` + "\n"
	if rate, err := parseRate([]byte(output)); rate != 123456.7 || err != nil {
		f.Errorf("got %v, %v", rate, err)
	}
	for _, seed := range []string{output, "", `"test","rps"`, `"x","inf"`, `"x","NaN"`, `"x","-1"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		if rate, err := parseRate(output); (err == nil) != (rate > 0 && rate < 1e12) {
			t.Errorf("got %v, %v", rate, err)
		}
	})
}
