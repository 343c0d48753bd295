// Package deny remembers refusals, so that a flood on an empty bucket does not
// reach the nodes.
//
// An entry lasts until its cost would fit, and a second at most, so a reset or a
// refund made elsewhere needs no invalidation. When it runs out, one caller asks
// the node and the others wait for that answer.
//
// The cache has a fixed bound and is safe for concurrent use. A bucket that has
// no entry costs no lock and no reading of the clock.
package deny

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/op"
	"github.com/penstock-rl/penstock/gateway/internal/flight"
)

const (
	// MaxAge is the longest that a refusal is repeated without asking again.
	MaxAge = time.Second

	sets = 2048
	ways = 4
	// maxWait keeps sums of waits from overflowing.
	maxWait = math.MaxInt64 / 4
)

// Verdict is what the cache knows about a check.
type Verdict uint8

const (
	// Miss means that the caller asks a node, and need only report a refusal.
	Miss Verdict = iota
	// Hit means that the check is refused.
	Hit
	// Ask means that the caller asks for everyone, and must then call Refused,
	// Allowed or Forget.
	Ask
	// Wait means that another caller is asking.
	Wait
)

// Cache holds refusals by the id of their bucket: a nonzero hash with a secret
// seed, so that no key is kept and none can be chosen to collide.
type Cache struct {
	epoch   time.Time
	table   atomic.Pointer[table] // made at the first refusal
	dropped atomic.Uint64
}

type table struct {
	// marks has a byte of the id that each way held last. Unlike the sets it stays
	// in the processor's cache, and it turns away nearly every bucket with no entry.
	marks [sets]atomic.Uint32
	sets  [sets]atomic.Pointer[set] // each made when it is first needed
}

func mark(id uint64) byte { return byte(id >> 56) }

type set struct {
	ids [ways]atomic.Uint64 // written under mu; 0 is a free way

	mu      sync.Mutex
	entries [ways]entry
}

type entry struct {
	limit                     bucket.Limit
	cost, remaining           int64
	retryAt, resetAt, expires time.Duration
	// passes is how many more callers the last answer had tokens for.
	passes int64
	used   bool
	flight flight.Flight
}

// New returns an empty cache.
func New() *Cache { return &Cache{epoch: time.Now()} }

// Dropped counts the refusals that found no room.
func (c *Cache) Dropped() uint64 { return c.dropped.Load() }

// lock returns the entry for id with its set locked, or nil.
func (c *Cache) lock(id uint64) (*set, int) {
	table := c.table.Load()
	if table == nil {
		return nil, 0
	}
	marks := table.marks[id%sets].Load()
	for way := range ways {
		if byte(marks>>(8*way)) != mark(id) {
			continue
		}
		s := table.sets[id%sets].Load()
		if s == nil || s.ids[way].Load() != id {
			continue
		}
		s.mu.Lock()
		if s.ids[way].Load() == id {
			return s, way
		}
		s.mu.Unlock()
	}
	return nil, 0
}

// Consult looks up a take, and on a Hit fills in result. With a timeout of zero
// the caller is never told to Ask or Wait.
func (c *Cache) Consult(id uint64, take *op.Op, timeout time.Duration, result *op.Result) (Verdict, *flight.Landing) {
	s, way := c.lock(id)
	if s == nil {
		return Miss, nil
	}
	defer s.mu.Unlock()
	e, now := &s.entries[way], time.Since(c.epoch)
	// A smaller cost may pass, and the waits held here would then be too short.
	if e.limit != take.Limit || take.Cost < e.cost || now > e.expires+MaxAge && !e.flight.Open() {
		s.freeLocked(way, false)
		return Miss, nil
	}
	e.used = true
	if now < e.expires {
		*result = op.Result{
			Status:     op.Refused,
			Remaining:  e.remaining,
			RetryAfter: e.retryAt - now + refillTime(e.limit, take.Cost-e.cost),
			ResetAfter: max(0, e.resetAt-now),
		}
		return Hit, nil
	}
	if e.passes > 0 {
		e.passes--
		return Miss, nil
	}
	switch asker, landing := e.flight.Join(timeout); {
	case asker:
		return Ask, nil
	case landing != nil:
		return Wait, landing
	}
	return Miss, nil
}

// refillTime is how long the limit takes to refill so many tokens, rounded up.
func refillTime(l bucket.Limit, tokens int64) time.Duration {
	if tokens == 0 || l.Capacity == 0 {
		return 0
	}
	return time.Duration(min(maxWait, math.Ceil(float64(tokens)*float64(l.Rate.Per)/float64(l.Rate.Tokens))))
}

// Refused records a node's refusal of a take.
func (c *Cache) Refused(id uint64, take *op.Op, result *op.Result) {
	table := loadOrMake(&c.table)
	s, marks, now := loadOrMake(&table.sets[id%sets]), &table.marks[id%sets], time.Since(c.epoch)
	s.mu.Lock()
	defer s.mu.Unlock()
	way := s.wayForLocked(id, now)
	if way < 0 {
		c.dropped.Add(1)
		return
	}
	e := &s.entries[way]
	e.flight.End(false)
	*e = entry{
		limit:     take.Limit,
		cost:      take.Cost,
		remaining: result.Remaining,
		retryAt:   now + min(result.RetryAfter, maxWait),
		resetAt:   now + min(result.ResetAfter, maxWait),
		expires:   now + min(result.RetryAfter, MaxAge),
		used:      e.used && s.ids[way].Load() == id,
	}
	s.ids[way].Store(id)
	marks.Store(marks.Load()&^(0xff<<(8*way)) | uint32(mark(id))<<(8*way))
}

func loadOrMake[T any](p *atomic.Pointer[T]) *T {
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(T))
	}
	return p.Load()
}

// wayForLocked picks the way for id, or -1. An entry that is being used is kept,
// so that many keys refused once cannot push out the one that floods.
func (s *set) wayForLocked(id uint64, now time.Duration) int {
	free, unused := -1, -1
	for way := range s.entries {
		switch held, e := s.ids[way].Load(), &s.entries[way]; {
		case held == id:
			return way
		case held == 0 || now > e.expires+MaxAge:
			free = way
		case !e.used && (unused < 0 || e.expires < s.entries[unused].expires):
			unused = way
		}
	}
	if free >= 0 {
		return free
	}
	return unused
}

// Allowed records that the asker was allowed, with so many tokens left. As many
// callers as those would serve go ahead, and the next one asks again.
func (c *Cache) Allowed(id uint64, remaining int64) {
	if s, way := c.lock(id); s != nil {
		defer s.mu.Unlock()
		e := &s.entries[way]
		e.passes = remaining / e.cost
		e.flight.End(false)
	}
}

// Spent records that a node allowed a take. A refusal of a larger cost is
// dropped, since its waits are now too short. One of the same cost stays: it was
// decided later, and only reported sooner.
func (c *Cache) Spent(id uint64, cost int64) {
	if s, way := c.lock(id); s != nil {
		defer s.mu.Unlock()
		if cost < s.entries[way].cost {
			s.freeLocked(way, false)
		}
	}
}

// Forget drops what is known about a bucket. unanswered tells those who wait
// that the asker met an outage.
func (c *Cache) Forget(id uint64, unanswered bool) {
	if s, way := c.lock(id); s != nil {
		defer s.mu.Unlock()
		s.freeLocked(way, unanswered)
	}
}

func (s *set) freeLocked(way int, unanswered bool) {
	s.entries[way].flight.End(unanswered)
	s.ids[way].Store(0)
}
