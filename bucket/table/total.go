package table

import (
	"time"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/internal/debt"
)

// Total is everything that one partition owes at one moment.
type Total struct {
	Partition int
	Version   Version
	Buckets   []Balance
}

// Balance is what one bucket owes.
type Balance struct {
	ID ID
	// Limit has a capacity above zero.
	Limit bucket.Limit
	// Owed is a 128-bit number, high word first, in units of 1/Limit.Rate.Per of a token.
	Owed [2]uint64
}

// Version appends to into a version that covers all that a partition holds.
func (t *Table) Version(now time.Duration, partition int, into Version) Version {
	s := t.lock(now, partition)
	if s == nil {
		return into
	}
	defer s.mu.Unlock()
	s.seal()
	return append(into, s.version...)
}

// Covers reports whether a partition here includes every change in a version.
func (t *Table) Covers(partition int, v Version) bool {
	s := &t.stripes[partition]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version.Covers(v)
}

// Export copies a partition into total, whose slices it reuses.
func (t *Table) Export(now time.Duration, partition int, total *Total) {
	*total = Total{Partition: partition, Version: total.Version[:0], Buckets: total.Buckets[:0]}
	s := t.lock(now, partition)
	if s == nil {
		return
	}
	defer s.mu.Unlock()
	s.seal()
	total.Version = append(total.Version, s.version...)
	for e := range s.entries {
		if owed := s.owed(e); !owed.IsZero() {
			total.Buckets = append(total.Buckets, Balance{ID: e.id, Limit: *s.limitOf(e), Owed: [2]uint64{owed.Hi, owed.Lo}})
		}
	}
}

// Import takes in another copy of a partition, exported so long ago.
//
// A copy that this one already covers is ignored. One that covers this one
// replaces it, so that resets and refunds hold, and the changes made here that
// no one has heard of yet are applied on top. Where each has changes that the
// other lacks, the larger debt stands, bucket by bucket.
func (t *Table) Import(now, age time.Duration, total *Total) {
	s := t.lock(now, total.Partition)
	if s == nil {
		return
	}
	defer s.mu.Unlock()
	if s.version.Covers(total.Version) {
		return
	}
	if s.journal.lost {
		s.seal()
	}
	replace := total.Version.Covers(s.version)
	if replace {
		s.empty()
		s.reserve(len(total.Buckets), maxStripePages)
	}
	for i := range total.Buckets {
		b := &total.Buckets[i]
		owed := debt.Debt{Hi: b.Owed[0], Lo: b.Owed[1]}.AtMost(debt.Ceiling, b.Limit.Rate).After(max(0, age), b.Limit.Rate)
		e := s.find(b.ID)
		c := s.load(e, b.ID, b.Limit)
		if owed = owed.Convert(b.Limit.Rate, c.limit.Rate); c.owed.Less(owed) {
			c.owed = owed
			s.store(e, &c)
		}
	}
	if replace {
		s.replay(s.journal.changes[s.journal.sealed():])
	}
	for _, stamp := range total.Version {
		s.version = s.version.With(stamp)
	}
	s.changes++
}

// Drop forgets a partition, provided that it holds nothing beyond a version
// that is known to be safe elsewhere. It reports whether it did.
func (t *Table) Drop(partition int, safe Version) bool {
	s := t.lock(0, partition)
	if s == nil {
		return false
	}
	defer s.mu.Unlock()
	if s.journal.open || !safe.Covers(s.version) {
		return false
	}
	s.empty()
	s.reserve(0, 1)
	s.version = s.version[:0]
	s.journal.life++
	s.changes++
	return true
}
