package ring

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
)

// placeHeirs fills in the replicas, one rank at a time. Partitions whose
// holders so far are the same set of nodes share one forecast.
func (t *Table) placeHeirs() {
	c := newCircle(t.nodes)
	for rank := 1; rank < t.copies; rank++ {
		groups := make(map[string][]int)
		var key []byte
		for p := range Partitions {
			key = key[:0]
			for _, n := range slices.Sorted(slices.Values(t.Holders(p)[:rank])) {
				key = binary.LittleEndian.AppendUint16(key, n)
			}
			groups[string(key)] = append(groups[string(key)], p)
		}
		var owners [Partitions]uint16
		for _, group := range groups {
			c.ownersWithout(t.Holders(group[0])[:rank], owners[:slices.Max(group)+1])
			for _, p := range group {
				t.Holders(p)[rank] = owners[p]
			}
		}
	}
}

// circle forecasts the owners that package consistent would choose if some
// nodes were gone. Its own replicas (GetClosestN) are unrelated to who inherits
// a partition, and asking it for every forecast would sort the points again for
// each node, or each pair of nodes. The tests hold the two to the same answers.
type circle struct {
	nodes  int
	points []point
	starts [Partitions]int // the first point at or after each partition
}

type point struct {
	hash uint64
	node uint16
}

func newCircle(names []string) *circle {
	c := &circle{nodes: len(names), points: make([]point, 0, len(names)*pointsPerNode)}
	for n, name := range names {
		for i := range pointsPerNode {
			c.points = append(c.points, point{xxhash.Sum64(consistent.DefaultReplicaKey(name, i)), uint16(n)})
		}
	}
	byHash := func(a, b point) int { return cmp.Compare(a.hash, b.hash) }
	slices.SortFunc(c.points, byHash)
	for p := range Partitions {
		var id [8]byte
		binary.LittleEndian.PutUint64(id[:], uint64(p))
		at, _ := slices.BinarySearchFunc(c.points, point{hash: xxhash.Sum64(id[:])}, byHash)
		c.starts[p] = at % len(c.points)
	}
	return c
}

// ownersWithout places the first len(owners) partitions, in order, each on the
// next node round the circle that still has room.
func (c *circle) ownersWithout(gone, owners []uint16) {
	share := int(math.Ceil(Partitions / float64(c.nodes-len(gone)) * maxLoad))
	room := slices.Repeat([]int{share}, c.nodes)
	for _, n := range gone {
		room[n] = 0
	}
	for p := range owners {
		at := c.starts[p]
		for room[c.points[at].node] == 0 {
			at = (at + 1) % len(c.points)
		}
		owners[p] = c.points[at].node
		room[owners[p]]--
	}
}
