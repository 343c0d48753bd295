// Package checker judges what a limiter decided against an ideal token bucket,
// in both directions: too many allowed, and wrongly refused.
//
// A caller knows only that a decision was made between its question and the
// answer, and not whether a check without an answer was charged. The checker
// therefore replays a history twice, with every doubt in the limiter's favour
// each time. What it still finds is a fault, however slow the machine was. It
// shares no arithmetic with the limiter.
package checker

import (
	"fmt"
	"math"
	"time"
)

const (
	// refillGrace is how long a refilled token may be there before a refusal is
	// wrong. A bucket that moves between nodes does not refill on the way.
	refillGrace = 250 * time.Millisecond
	// cacheGrace is the same for a refusal from a gateway's deny cache.
	cacheGrace = time.Second
	// epsilon absorbs rounding, in tokens.
	epsilon = 1e-6
)

// Outcome is what became of one check.
type Outcome uint8

// The outcomes of a check.
const (
	Allowed        Outcome = iota // by a node
	Refused                       // by a node
	RefusedByCache                // by the gateway, on a node's recent word
	Unanswered                    // decided without a node, which may still have charged it
)

// Event is one check. Times count from any fixed moment.
type Event struct {
	Start, End time.Duration
	Cost       int64
	Outcome    Outcome
	// Gateway says which gateway was asked. The checker does not use it.
	Gateway int
}

// History is every check on one bucket, which started full. The checks were
// made one after another, and are in that order.
type History struct {
	Key       string
	Capacity  int64
	PerSecond float64
	Events    []Event
}

// Findings sum up any number of histories.
type Findings struct {
	// Decisions counts the checks that were answered, and Unanswered the rest.
	Decisions, Unanswered int64
	// Refusals counts the decisions that refused.
	Refusals int64
	// Granted counts the tokens allowed, and Over those that were not there.
	Granted, Over int64
	// Wrong counts the refusals for which the tokens were there.
	Wrong int64
	// LongestGap is the longest that any one bucket's caller went without an answer.
	LongestGap time.Duration
	// FirstOver and FirstWrong describe an example of each fault.
	FirstOver, FirstWrong string
}

// Judge returns the findings over all the histories.
func Judge(histories ...History) Findings {
	var f Findings
	for _, h := range histories {
		f.count(h)
		f.findOver(h)
		f.findWrong(h)
	}
	return f
}

func (f *Findings) count(h History) {
	var askingSince time.Duration
	for i, e := range h.Events {
		if i == 0 || h.Events[i-1].Outcome != Unanswered {
			askingSince = e.Start
		}
		f.LongestGap = max(f.LongestGap, e.End-askingSince)
		switch e.Outcome {
		case Unanswered:
			f.Unanswered++
			continue
		case Allowed:
			f.Granted += e.Cost
		case Refused, RefusedByCache:
			f.Refusals++
		}
		f.Decisions++
	}
}

// findOver follows the fullest that the bucket can have been: every grant was
// charged as early as possible and needed its tokens as late as possible.
func (f *Findings) findOver(h History) {
	b := ideal{History: h}
	for _, e := range h.Events {
		if e.Outcome != Allowed {
			continue
		}
		there := min(e.Cost, max(0, b.tokensAt(e.End)))
		if there < e.Cost {
			f.Over += e.Cost - there
			if f.FirstOver == "" {
				f.FirstOver = fmt.Sprintf("%s was granted %d at %v with at most %d left", h.Key, e.Cost, e.End.Round(time.Millisecond), there)
			}
		}
		b.charge(e.Start, there)
	}
}

// findWrong follows the emptiest that the bucket can have been: every grant,
// and every check without an answer, was charged as late as possible.
func (f *Findings) findWrong(h History) {
	b := ideal{History: h}
	for _, e := range h.Events {
		grace := refillGrace
		switch e.Outcome {
		case Allowed, Unanswered:
			b.charge(e.End, e.Cost)
			continue
		case RefusedByCache:
			grace = cacheGrace
		}
		if there := b.tokensAt(e.Start - grace); there >= e.Cost {
			f.Wrong++
			if f.FirstWrong == "" {
				f.FirstWrong = fmt.Sprintf("%s was refused %d at %v with at least %d left", h.Key, e.Cost, e.End.Round(time.Millisecond), there)
			}
		}
	}
}

// ideal is a token bucket, kept as the second at which it is full again.
type ideal struct {
	History
	fullAt  float64
	charged bool
}

func (b *ideal) tokensAt(t time.Duration) int64 {
	if !b.charged {
		return b.Capacity
	}
	return b.Capacity - int64(math.Ceil(max(0, b.fullAt-t.Seconds())*b.PerSecond-epsilon))
}

func (b *ideal) charge(t time.Duration, cost int64) {
	b.fullAt, b.charged = max(b.fullAt, t.Seconds())+float64(cost)/b.PerSecond, true
}
