package table

import (
	"cmp"
	"slices"
	"sync"
)

const (
	// A stripe is rebuilt when it is maxLoad percent full, to be about minLoad
	// percent full, so a bucket costs about 41 bytes. Stripes differ by up to
	// loadSpread, or they would all fill and be rebuilt at the same moments.
	minLoad, maxLoad, loadSpread = 72, 86, 4
	// maxStripePages bounds the time that any one partition can take, even if
	// clients choose keys that all fall into it.
	maxStripePages = 2048
	// victimSearch is how many stripes one that is short of room looks at.
	victimSearch = 16
)

var cellBuffers = sync.Pool{New: func() any { return new([]cell) }}

// room is how many buckets fit in so many pages.
func room(pages int) int { return pages * pageSlots * maxLoad / 100 }

// rebuild drops the full buckets and fits the stripe to the rest, in at most so
// many pages. Afterwards there is room for one more.
func (s *stripe) rebuild(mostPages int) {
	buffer := cellBuffers.Get().(*[]cell)
	defer cellBuffers.Put(buffer)
	cells := (*buffer)[:0]
	for e := range s.entries {
		if owed := s.owed(e); !owed.IsZero() {
			cells = append(cells, cell{id: e.id, flags: e.meta & flagMask, limit: *s.limitOf(e), owed: owed})
		}
	}
	*buffer = cells
	s.expired += uint64(int(s.count) - len(cells))
	s.empty()
	if !s.reserve(len(cells), mostPages) {
		cells = s.forgive(cells, room(len(s.pages))*7/8)
	}
	for i := range cells {
		s.put(s.find(cells[i].id), &cells[i])
	}
}

// empty removes every bucket and keeps the pages.
func (s *stripe) empty() {
	if s.count > 0 {
		for _, index := range s.pages {
			s.table.arena.pages[index] = page{}
		}
	}
	s.count = 0
	if s.limits = s.limits[:0]; cap(s.limits) > limitSearch {
		s.setLimits(s.limitsRoom[:0])
	}
}

// reserve sizes an empty stripe for so many buckets, and reports whether it got
// all the pages that it wanted.
func (s *stripe) reserve(buckets, mostPages int) bool {
	load := minLoad - loadSpread + (int(s.partition)+loadSpread)%(2*loadSpread+1)
	want := buckets*100/load/pageSlots + 1
	allowed := min(want, mostPages)
	s.pages = s.table.arena.resize(s.pages, allowed)
	if len(s.pages) < allowed && s.squeezeAnother() {
		s.pages = s.table.arena.resize(s.pages, allowed)
	}
	return len(s.pages) == want
}

// squeezeAnother takes pages from a stripe that has more than twice as many.
// Otherwise a partition that comes to a full table would stay at its one page.
// It never waits for a lock, since it holds one.
func (s *stripe) squeezeAnother() bool {
	for range victimSearch {
		victim := &s.table.stripes[s.table.nextVictim.Add(1)%uint32(len(s.table.stripes))]
		if !victim.mu.TryLock() {
			continue
		}
		large := len(victim.pages) > 2*len(s.pages)+1
		if large {
			victim.now = max(victim.now, s.now)
			victim.rebuild(len(victim.pages) * 3 / 4)
		}
		victim.mu.Unlock()
		if large {
			return true
		}
	}
	return false
}

// forgive keeps the most drained buckets, those being refused before all others.
func (s *stripe) forgive(cells []cell, keep int) []cell {
	if len(cells) <= keep {
		return cells
	}
	slices.SortFunc(cells, func(a, b cell) int {
		if order := cmp.Compare(b.flags&flagRefused, a.flags&flagRefused); order != 0 {
			return order
		}
		return cmp.Compare(b.owed.Share(b.limit), a.owed.Share(a.limit))
	})
	s.forgiven += uint64(len(cells) - keep)
	return cells[:keep]
}
