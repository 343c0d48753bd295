package table

import (
	"cmp"
	"slices"
)

// MaxStamps is the most origins that a Version remembers.
const MaxStamps = 8

// Stamp stands for everything that one origin did to a partition up to a point.
type Stamp struct {
	Origin uint64
	// At is roughly the wall clock in microseconds, and always later than every
	// stamp that the origin had seen for the partition.
	At uint64
}

// Version says whose changes a copy of a partition includes: a version vector,
// with one stamp for each origin. It tells a copy that is merely behind, and can
// be replaced, from one that has gone its own way.
//
// Every restart makes a new origin, so the oldest stamps are forgotten.
type Version []Stamp

// Covers reports whether v includes every change that w does.
func (v Version) Covers(w Version) bool {
	for _, stamp := range w {
		if !v.Has(stamp) {
			return false
		}
	}
	return true
}

// Has reports whether v includes a stamp. One that is older than all that a full
// version remembers is taken to be included and forgotten.
func (v Version) Has(stamp Stamp) bool {
	return v.at(stamp.Origin) >= stamp.At || len(v) >= MaxStamps && byAge(stamp, slices.MinFunc(v, byAge)) < 0
}

// With returns v with the stamp included. It may change v.
func (v Version) With(stamp Stamp) Version {
	for i := range v {
		if v[i].Origin == stamp.Origin {
			v[i].At = max(v[i].At, stamp.At)
			return v
		}
	}
	if len(v) < MaxStamps {
		return append(v, stamp)
	}
	if oldest := slices.MinFunc(v, byAge); byAge(oldest, stamp) < 0 {
		v[slices.Index(v, oldest)] = stamp
	}
	return v
}

func (v Version) at(origin uint64) uint64 {
	for _, stamp := range v {
		if stamp.Origin == origin {
			return stamp.At
		}
	}
	return 0
}

func byAge(a, b Stamp) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Origin, b.Origin)) }
