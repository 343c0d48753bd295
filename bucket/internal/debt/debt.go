// Package debt is the arithmetic of a token bucket: exact, pure, and with time
// as an argument.
//
// A bucket is described by what it owes, that is, what was spent and has not
// yet refilled. At a rate of N tokens in P nanoseconds, a Debt counts in units
// of 1/P token, so that every nanosecond repays exactly N of them.
package debt

import (
	"math/bits"
	"time"

	"github.com/penstock-rl/penstock/bucket"
)

const (
	// Ceiling is the most tokens that a bucket can owe. It is far above any
	// capacity: were an overdraft cut off, spending reported by other holders
	// would be lost and a flood would get a multiple of its limit for ever.
	Ceiling = 1 << 45

	// MaxWait caps a reported wait, so that callers can add to it safely.
	MaxWait = 100 * 365 * 24 * time.Hour
)

// Debt is an unsigned 128-bit amount owed. Its unit depends on the rate.
type Debt struct{ Hi, Lo uint64 }

// Due is a Debt as it stood at time zero, which is all that needs storing: the
// debt at any later time follows from it.
type Due Debt

// Of returns a debt of so many whole tokens, which must not be negative.
func Of(tokens int64, r bucket.Rate) Debt { return product(uint64(tokens), uint64(r.Per)) }

// At returns what is still owed at a time.
func (d Due) At(now time.Duration, r bucket.Rate) Debt { return Debt(d).After(now, r) }

// Due returns the stored form of a debt that stands at a time.
func (d Debt) Due(now time.Duration, r bucket.Rate) Due {
	return Due(d.plus(product(uint64(now), uint64(r.Tokens))))
}

// After returns the debt once it has refilled for so long.
func (d Debt) After(elapsed time.Duration, r bucket.Rate) Debt {
	return d.minus(product(uint64(elapsed), uint64(r.Tokens)))
}

// IsZero reports whether the bucket is full.
func (d Debt) IsZero() bool { return d.Hi|d.Lo == 0 }

// Less compares two debts at the same rate.
func (d Debt) Less(e Debt) bool { return d.Hi < e.Hi || d.Hi == e.Hi && d.Lo < e.Lo }

// Add returns the debt with tokens added, kept between zero and Ceiling.
func (d Debt) Add(tokens int64, r bucket.Rate) Debt {
	if tokens < 0 {
		return d.minus(product(-uint64(tokens), uint64(r.Per)))
	}
	return d.plus(Of(tokens, r)).AtMost(Ceiling, r)
}

// AtMost returns the debt cut to so many tokens.
func (d Debt) AtMost(tokens int64, r bucket.Rate) Debt {
	if most := Of(tokens, r); most.Less(d) {
		return most
	}
	return d
}

// Tokens returns the debt in whole tokens, rounded up.
func (d Debt) Tokens(r bucket.Rate) int64 { return int64(d.divideUp(uint64(r.Per), Ceiling)) }

// Wait returns how long it takes, rounded up, until no more than so many tokens
// are owed. It is zero only if that is so already.
func (d Debt) Wait(tokens int64, r bucket.Rate) time.Duration {
	return time.Duration(d.minus(Of(tokens, r)).divideUp(uint64(r.Tokens), uint64(MaxWait)))
}

// Convert returns the same debt in the unit of another rate, rounded up.
func (d Debt) Convert(from, to bucket.Rate) Debt {
	if from.Per == to.Per {
		return d
	}
	whole, rest := bits.Div64(d.Hi, d.Lo, uint64(from.Per))
	part := product(rest, uint64(to.Per)).divideUp(uint64(from.Per), uint64(to.Per))
	return product(whole, uint64(to.Per)).plus(Debt{Lo: part})
}

// Share returns roughly what part of a limit's capacity is owed.
func (d Debt) Share(l bucket.Limit) float64 {
	return (float64(d.Hi)*0x1p64 + float64(d.Lo)) / (float64(l.Rate.Per) * float64(l.Capacity))
}

func product(a, b uint64) Debt {
	hi, lo := bits.Mul64(a, b)
	return Debt{hi, lo}
}

func (d Debt) plus(e Debt) Debt {
	lo, carry := bits.Add64(d.Lo, e.Lo, 0)
	return Debt{d.Hi + e.Hi + carry, lo}
}

// minus stops at zero.
func (d Debt) minus(e Debt) Debt {
	lo, borrow := bits.Sub64(d.Lo, e.Lo, 0)
	hi, borrow := bits.Sub64(d.Hi, e.Hi, borrow)
	if borrow != 0 {
		return Debt{}
	}
	return Debt{hi, lo}
}

func (d Debt) divideUp(by, most uint64) uint64 {
	if d.Hi >= by {
		return most
	}
	quotient, rest := bits.Div64(d.Hi, d.Lo, by)
	if quotient >= most {
		return most
	}
	if rest != 0 {
		quotient++
	}
	return quotient
}
