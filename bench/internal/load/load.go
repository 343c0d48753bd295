// Package load sends checks to a rate limiter, times them and audits the
// answers. It knows nothing of the limiter behind a Gateway, so every side of a
// comparison pays the same for it.
package load

import (
	"context"
	"time"

	"github.com/penstock-rl/penstock/bucket"
)

// Request is one check, of cost 1.
type Request struct {
	Key string
	// Tight selects the limit that the load exhausts on purpose.
	Tight bool
}

// Limit returns the limit of ordinary keys, which no run can exhaust, or of
// tight ones. Both refill so slowly that no bucket expires during a run.
func Limit(tight bool) bucket.Limit {
	rate := bucket.Rate{Tokens: 1, Per: 1000 * time.Second}
	if tight {
		return bucket.Limit{Capacity: 10, Rate: rate}
	}
	return bucket.Limit{Capacity: 1_000_000_000, Rate: rate}
}

// Source is who made a decision.
type Source uint8

// Only Server decisions count as throughput.
const (
	Server Source = iota
	Cache
	Lease
	// Fallback is any answer given because no server answered in time.
	Fallback
	sources
)

// Answer is the outcome of a Request.
type Answer struct {
	Allowed bool
	Source  Source
}

// Gateway is one client of a limiter, with connections of its own. It is safe
// for concurrent use. An error ends the run.
type Gateway interface {
	Check(context.Context, Request) (Answer, error)
	// NewBatch returns a Batch for one goroutine, so that it can reuse buffers.
	NewBatch() Batch
	Close() error
}

// Batch sends independent checks together, and fills in an answer for each.
type Batch func(context.Context, []Request, []Answer) error

// Counts is the answers of a run by their source.
type Counts struct {
	Server   int64 `json:"server"`
	Cache    int64 `json:"cache"`
	Lease    int64 `json:"lease"`
	Fallback int64 `json:"fallback"`
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Server += other.Server
	c.Cache += other.Cache
	c.Lease += other.Lease
	c.Fallback += other.Fallback
}

// Result is what one run saw.
type Result struct {
	Elapsed time.Duration
	Counts  Counts
	// Latency is zero for a closed loop with several callers, where it would
	// only restate the length of the queue.
	Latency Latency
	Verdict Verdict
}

// PerSecond returns the rate of decisions made by a server.
func (r Result) PerSecond() float64 {
	return float64(r.Counts.Server) / max(r.Elapsed, 1).Seconds()
}

// tally is one goroutine's share of Counts.
type tally [sources]int64

func (t *tally) counts() Counts {
	return Counts{Server: t[Server], Cache: t[Cache], Lease: t[Lease], Fallback: t[Fallback]}
}
