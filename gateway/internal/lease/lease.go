// Package lease holds tokens that a gateway took from a node in bulk, and hands
// them out one check at a time.
//
// Only one caller at a time fetches a bucket's lease, so a gateway never holds
// more than one. The store does no I/O: its owner fetches leases, and returns
// what Expire gives up. It is safe for concurrent use.
package lease

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-rl/penstock/bucket/op"
	"github.com/penstock-rl/penstock/gateway/internal/flight"
)

const (
	// MaxIdle is how long tokens are held for a client that sends nothing.
	MaxIdle = time.Second
	// MaxAge is how long they are held for one that uses them slowly.
	MaxAge = 3 * time.Second
	// MaxBuckets is how many buckets can have a lease. Others get plain checks.
	MaxBuckets = stripes * stripeBuckets

	stripes       = 16
	stripeBuckets = 256
)

// Verdict is what the store can do for a check.
type Verdict uint8

const (
	// Plain means that the caller makes an ordinary check.
	Plain Verdict = iota
	// Served means that the cost came out of the lease.
	Served
	// Fetch means that the caller takes a lease from the node, and must then
	// call Fetched.
	Fetch
	// Wait means that another caller is fetching one.
	Wait
)

// Store holds leases by the id of their bucket, a hash with a secret seed.
type Store struct {
	epoch   time.Time
	stripes [stripes]stripe
	dropped atomic.Uint64
}

type stripe struct {
	mu     sync.Mutex
	leases map[uint64]*lease
}

type lease struct {
	bucket op.Op // names the bucket and its limit
	tokens int64
	// atNode is what the bucket held when it last answered. While that is less
	// than a lease, asking for one would only double the calls.
	atNode                 int64
	resetAt, taken, usedAt time.Duration
	flight                 flight.Flight
}

// New returns an empty store.
func New() *Store { return &Store{epoch: time.Now()} }

// Dropped counts the leases that were not taken for lack of room.
func (s *Store) Dropped() uint64 { return s.dropped.Load() }

func (s *Store) lock(id uint64) (*stripe, *lease) {
	st := &s.stripes[id%stripes]
	st.mu.Lock()
	return st, st.leases[id]
}

// Take serves a take from the bucket's lease of size tokens if it can, and then
// fills in result. With a timeout of zero the caller is never told to Fetch or
// Wait.
func (s *Store) Take(id uint64, take *op.Op, size int64, timeout time.Duration, result *op.Result) (Verdict, *flight.Landing) {
	now := time.Since(s.epoch)
	st, l := s.lock(id)
	defer st.mu.Unlock()
	if l == nil {
		if timeout == 0 {
			return Plain, nil
		}
		if len(st.leases) >= stripeBuckets {
			s.dropped.Add(1)
			return Plain, nil
		}
		l = st.addLocked(id, take, size, now)
	}
	if l.bucket.Limit != take.Limit {
		// The rule changed. Left unused, the old lease soon expires.
		return Plain, nil
	}
	l.usedAt = now
	if l.tokens >= take.Cost {
		l.tokens -= take.Cost
		*result = op.Result{Status: op.Allowed, Remaining: l.atNode + l.tokens, ResetAfter: max(0, l.resetAt-now)}
		return Served, nil
	}
	if l.atNode < size {
		return Plain, nil
	}
	switch asker, landing := l.flight.Join(timeout); {
	case asker:
		return Fetch, nil
	case landing != nil:
		return Wait, landing
	}
	return Plain, nil
}

func (st *stripe) addLocked(id uint64, take *op.Op, size int64, now time.Duration) *lease {
	l := &lease{bucket: *take, atNode: size, taken: now}
	l.bucket.Key = strings.Clone(take.Key)
	if st.leases == nil {
		st.leases = make(map[uint64]*lease)
	}
	st.leases[id] = l
	return l
}

// Fetched ends a Fetch that left so many tokens over, perhaps none.
func (s *Store) Fetched(id uint64, tokens int64, unanswered bool) {
	st, l := s.lock(id)
	defer st.mu.Unlock()
	if l == nil {
		return
	}
	if tokens > 0 {
		l.tokens += tokens
		l.taken = time.Since(s.epoch)
		l.usedAt = l.taken
	}
	l.flight.End(unanswered)
}

// Observe records what a node said about a bucket.
func (s *Store) Observe(id uint64, result *op.Result) {
	st, l := s.lock(id)
	defer st.mu.Unlock()
	if l != nil {
		l.atNode, l.resetAt = result.Remaining, time.Since(s.epoch)+result.ResetAfter
	}
}

// PutBack undoes a Served take. It reports false if the lease has gone.
func (s *Store) PutBack(id uint64, tokens int64) bool {
	st, l := s.lock(id)
	defer st.mu.Unlock()
	if l != nil {
		l.tokens += tokens
	}
	return l != nil
}

// Discard drops a bucket's tokens without returning them, as after a reset.
func (s *Store) Discard(id uint64) {
	st, l := s.lock(id)
	defer st.mu.Unlock()
	if l != nil {
		l.tokens, l.atNode = 0, l.bucket.Limit.Capacity
	}
}

// Expire drops the leases that are idle or old, or all of them, and returns the
// refunds of their unused tokens.
func (s *Store) Expire(all bool) []op.Op {
	var refunds []op.Op
	now := time.Since(s.epoch)
	for i := range s.stripes {
		st := &s.stripes[i]
		st.mu.Lock()
		for id, l := range st.leases {
			if !all && now-l.usedAt < MaxIdle && now-l.taken < MaxAge || l.flight.Open() {
				continue
			}
			delete(st.leases, id)
			if l.tokens > 0 {
				refund := l.bucket
				refund.Verb, refund.Cost = op.Adjust, -l.tokens
				refunds = append(refunds, refund)
			}
		}
		st.mu.Unlock()
	}
	return refunds
}
