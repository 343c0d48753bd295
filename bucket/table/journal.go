package table

import (
	"math/bits"
	"time"

	"github.com/penstock-rl/penstock/bucket"
)

// Kind is what a Change does to its bucket.
type Kind uint8

// The values are those of the wire.
const (
	// Add adds the amount to what is owed.
	Add Kind = iota
	// Cut lowers what is owed to the limit's capacity.
	Cut
	// Reset fills the bucket.
	Reset
)

// Change is something that happened to one bucket, for its other holders.
type Change struct {
	ID   ID
	Kind Kind
	// Shared marks a change that other regions must hear of.
	Shared bool
	// Limit is the bucket's limit afterwards. Only a Reset may have no capacity.
	Limit bucket.Limit
	// Amount is in whole tokens. A refund is negative.
	Amount int64
}

// Segment is a run of one origin's changes to a partition. It applies only to a
// copy whose stamp for that origin is From, so no change is ever counted twice.
type Segment struct {
	Partition int
	// Life counts the times that the table has dropped the partition. What it does
	// afterwards does not build on what it did before, so each life is an origin.
	Life     uint64
	From, To uint64
	Changes  []Change
}

// Stamp returns the stamp that ends a segment from a table with this Config.Origin.
func (s *Segment) Stamp(origin uint64) Stamp {
	return Stamp{Origin: originOf(origin, s.Life), At: s.To}
}

// originOf takes large odd steps, so that tables with neighbouring origins do not meet.
func originOf(table, life uint64) uint64 { return table + life*0x9e3779b97f4a7c15 }

const (
	// maxJournal is the most changes that a stripe keeps for Drain. Beyond it they
	// are lost, which other holders see as a gap and mend with a total.
	maxJournal = 8192
	// coalesceSearch is how many recent changes are searched for the same bucket.
	coalesceSearch = 8
	// keepJournal is the largest buffer that an idle stripe keeps.
	keepJournal = 16
)

// journal is a stripe's own changes that have not been drained. Those up to the
// last seal have a stamp; the rest are open, and in no Version yet.
type journal struct {
	changes []Change
	open    bool // something has changed since the last seal
	lost    bool // and not all of it is in changes
	seals   []seal
	life    uint64
}

type seal struct {
	end            int
	life, from, to uint64
}

func (j *journal) sealed() int {
	if len(j.seals) == 0 {
		return 0
	}
	return j.seals[len(j.seals)-1].end
}

// SetJournal says whether anyone will Drain the table. Versions move on either way.
func (t *Table) SetJournal(on bool) { t.journaling.Store(on) }

func (s *stripe) record(c Change) {
	s.changes++
	j := &s.journal
	if !s.table.journaling.Load() || len(j.changes) >= maxJournal {
		j.open, j.lost = true, true
		return
	}
	if len(j.changes) == 0 {
		s.table.dirty[s.partition/64].Or(1 << (s.partition % 64))
	}
	j.open = true
	for i := len(j.changes) - 1; i >= max(j.sealed(), len(j.changes)-coalesceSearch); i-- {
		if last := &j.changes[i]; last.ID == c.ID {
			if last.Kind == Add && c.Kind == Add && last.Shared == c.Shared && last.Limit == c.Limit {
				last.Amount += c.Amount
				return
			}
			break
		}
	}
	j.changes = append(j.changes, c)
}

// seal gives the open changes a stamp.
func (s *stripe) seal() {
	j, t := &s.journal, s.table
	if !j.open {
		return
	}
	origin := originOf(t.origin, j.life)
	from, to := s.version.at(origin), uint64(max(1, t.epoch.UnixMicro()+s.now.Microseconds()))
	for _, stamp := range s.version {
		to = max(to, stamp.At+1)
	}
	s.version = s.version.With(Stamp{Origin: origin, At: to})
	if j.lost {
		from = to // which no copy can have reached without these changes
	}
	if len(j.changes) > j.sealed() {
		j.seals = append(j.seals, seal{end: len(j.changes), life: j.life, from: from, to: to})
	}
	j.open, j.lost = false, false
}

// Drain passes on, once, every change made here since the last call. The
// segment is valid only during emit, which runs without a lock. Only one
// goroutine may drain.
func (t *Table) Drain(now time.Duration, emit func(Segment)) {
	var changes []Change
	var seals []seal
	for word := range t.dirty {
		dirty := t.dirty[word].Swap(0)
		for set := dirty; set != 0; set &= set - 1 {
			t.warmStripe(word*64 + bits.TrailingZeros64(set))
		}
		for set := dirty; set != 0; set &= set - 1 {
			partition := word*64 + bits.TrailingZeros64(set)
			s := t.lock(now, partition)
			if s == nil {
				return
			}
			s.seal()
			j := &s.journal
			changes, seals = append(changes[:0], j.changes...), append(seals[:0], j.seals...)
			if j.changes, j.seals = j.changes[:0], j.seals[:0]; cap(j.changes) > keepJournal {
				j.changes = nil
			}
			s.mu.Unlock()
			start := 0
			for _, seal := range seals {
				emit(Segment{Partition: partition, Life: seal.life, From: seal.from, To: seal.to, Changes: changes[start:seal.end]})
				start = seal.end
			}
		}
	}
}

// Replay applies another holder's segment. It reports false, and changes
// nothing, if earlier changes of that origin are missing here.
func (t *Table) Replay(now time.Duration, origin uint64, segment Segment) bool {
	s := t.lock(now, segment.Partition)
	if s == nil {
		return false
	}
	defer s.mu.Unlock()
	stamp := segment.Stamp(origin)
	if have := s.version.at(stamp.Origin); have != segment.From {
		return have >= segment.To
	}
	if segment.From < segment.To {
		s.replay(segment.Changes)
		s.version = s.version.With(stamp)
		s.changes++
	}
	return true
}

// Absorb applies changes from another region as this table's own, except that
// they are not shared again and leave a live bucket its limit.
func (t *Table) Absorb(now time.Duration, partition int, changes []Change) {
	s := t.lock(now, partition)
	if s == nil {
		return
	}
	defer s.mu.Unlock()
	for _, c := range changes {
		c.Shared, c.Limit = false, s.load(s.find(c.ID), c.ID, c.Limit).limit
		s.replay([]Change{c})
		s.record(c)
	}
}

func (s *stripe) replay(changes []Change) {
	for i := range changes {
		change := &changes[i]
		e := s.find(change.ID)
		if change.Kind == Reset {
			e.due = entry{}.due
			continue
		}
		c := s.load(e, change.ID, change.Limit)
		c.adopt(change.Limit)
		if change.Kind == Cut {
			c.owed = c.owed.AtMost(c.limit.Capacity, c.limit.Rate)
		}
		c.owed = c.owed.Add(change.Amount, c.limit.Rate)
		s.store(e, &c)
	}
}
