package bucket

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	year = 365 * day

	// These two bounds keep every product of the arithmetic within 128 bits.
	maxRateTokens = 1 << 60
	maxRatePeriod = 100 * year
)

// Rate is an exact refill rate: Tokens tokens in every period Per, spread
// evenly. It lies between 1 a year and 10^9 a second.
type Rate struct {
	Tokens int64
	Per    time.Duration
}

// Validate reports why the rate cannot be used, or nil.
func (r Rate) Validate() error {
	switch {
	case r.Tokens <= 0 || r.Per <= 0:
		return errors.New("a rate needs a count and a period above zero")
	case r.Tokens > int64(r.Per):
		return fmt.Errorf("rate %v is above 1000000000 a second", r)
	case r.Tokens > maxRateTokens || r.Per > maxRatePeriod:
		return fmt.Errorf("rate %v has too long a period: write it per day or per year", r)
	}
	if hi, perYear := bits.Mul64(uint64(r.Tokens), uint64(year)); hi == 0 && perYear < uint64(r.Per) {
		return fmt.Errorf("rate %v is below 1 a year", r)
	}
	return nil
}

// PerSecond returns the rate as tokens a second, for display.
func (r Rate) PerSecond() float64 {
	if r.Per <= 0 {
		return 0
	}
	return float64(r.Tokens) / r.Per.Seconds()
}

// String returns the rate in a form that ParseRate reads, such as "100/min".
func (r Rate) String() string {
	for _, u := range []struct {
		size      time.Duration
		one, many string
	}{
		{year, "year", "y"}, {day, "day", "d"}, {time.Hour, "hour", "h"}, {time.Minute, "min", "m"},
		{time.Second, "s", "s"}, {time.Millisecond, "ms", "ms"},
	} {
		if r.Per == u.size {
			return fmt.Sprintf("%d/%s", r.Tokens, u.one)
		}
		if r.Per%u.size == 0 && r.Per != 0 {
			return fmt.Sprintf("%d/%d%s", r.Tokens, r.Per/u.size, u.many)
		}
	}
	return fmt.Sprintf("%d/%dns", r.Tokens, r.Per)
}

var rateSyntax = regexp.MustCompile(`^(\d+)\s*(?:/|\s(?:per|an?|every)\s)\s*(\d*)\s*([a-z]+)$`)

// ParseRate reads a whole count and a period, such as "100/min", "5/s",
// "10/15m", "1000/day" or "100 per minute". A year is 365 days and a month 30.
func ParseRate(text string) (Rate, error) {
	m := rateSyntax.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(text), " ")))
	if m == nil {
		return Rate{}, fmt.Errorf("%.40q is not a rate: write a whole count and a period, such as 100/min or 10/15m", text)
	}
	unit := unitLength(m[3])
	if unit == 0 {
		return Rate{}, fmt.Errorf("rate %.40q has an unknown unit: use ms, s, min, hour, day, week, month or year", text)
	}
	if m[2] == "" {
		m[2] = "1"
	}
	tokens, errTokens := strconv.ParseInt(m[1], 10, 64)
	units, errUnits := strconv.ParseInt(m[2], 10, 64)
	if errTokens != nil || errUnits != nil || units > int64(maxRatePeriod/unit) {
		return Rate{}, fmt.Errorf("rate %.40q is not between 1 a year and 1000000000 a second", text)
	}
	r := Rate{Tokens: tokens, Per: time.Duration(units) * unit}
	return r, r.Validate()
}

func unitLength(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return week
	case "month", "months":
		return 30 * day
	case "y", "year", "years":
		return year
	}
	return 0
}

// RatePerSecond returns the rate of so many tokens a second. A number with up
// to nine decimals is taken as written, so 1.667 is exactly 1667 in 1000 s; any
// other becomes the nearest whole number of nanoseconds a token, or a billionth
// of a token a second, whichever is closer.
func RatePerSecond(tokens float64) (Rate, error) {
	if !(tokens <= 1e9 && tokens*year.Seconds() > 0.999) {
		return Rate{}, fmt.Errorf("%v a second is not between 1 a year and 1000000000 a second", tokens)
	}
	if tokens == math.Trunc(tokens) {
		return Rate{Tokens: int64(tokens), Per: time.Second}, nil
	}
	billionths := math.Round(tokens * 1e9)
	if tokens < 1 && billionths/1e9 != tokens {
		return Rate{Tokens: 1, Per: min(year, time.Duration(math.Round(1e9/tokens)))}, nil
	}
	exact := big.NewRat(int64(billionths), 1e9)
	r := Rate{Tokens: exact.Num().Int64(), Per: time.Duration(exact.Denom().Int64()) * time.Second}
	return r, r.Validate()
}
