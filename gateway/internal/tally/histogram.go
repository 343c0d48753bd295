package tally

import (
	"slices"
	"sync/atomic"
)

// Histogram counts whole-number observations by size.
type Histogram struct {
	bounds []int64
	counts []atomic.Uint64 // the last is for what exceeds every bound
	sum    atomic.Int64
}

// NewHistogram returns a histogram with these inclusive, rising upper bounds.
func NewHistogram(bounds ...int64) *Histogram {
	return &Histogram{bounds: bounds, counts: make([]atomic.Uint64, len(bounds)+1)}
}

// Observe counts one value.
func (h *Histogram) Observe(v int64) {
	i, _ := slices.BinarySearch(h.bounds, v)
	h.counts[i].Add(1)
	h.sum.Add(v)
}

// Read returns how many values were at most each bound, how many there were, and
// their sum. Bounds and sum are divided by unit.
func (h *Histogram) Read(unit float64) (atMost map[float64]uint64, count uint64, sum float64) {
	atMost = make(map[float64]uint64, len(h.bounds))
	for i, bound := range h.bounds {
		count += h.counts[i].Load()
		atMost[float64(bound)/unit] = count
	}
	return atMost, count + h.counts[len(h.bounds)].Load(), float64(h.sum.Load()) / unit
}
