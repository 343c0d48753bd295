// Package bucket defines token-bucket limits.
//
// A bucket with capacity C and refill rate R grants at most C + R·T tokens over
// a time T. Rates are exact fractions, so no part of a token is rounded away.
package bucket

import "fmt"

// MaxCapacity is the largest capacity that a limit may have.
const MaxCapacity = 1_000_000_000_000

// Limit is the size of a bucket and the speed at which it refills.
type Limit struct {
	// Capacity is the burst, from 0 to MaxCapacity. Zero refuses everything.
	Capacity int64
	// Rate is the refill rate. It may be left out when Capacity is zero.
	Rate Rate
}

// Validate reports why the limit cannot be used, or nil.
func (l Limit) Validate() error {
	if l.Capacity < 0 || l.Capacity > MaxCapacity {
		return fmt.Errorf("capacity %d is not between 0 and %d", l.Capacity, MaxCapacity)
	}
	if l == (Limit{}) {
		return nil
	}
	return l.Rate.Validate()
}
