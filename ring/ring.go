// Package ring places keys on nodes: a key belongs to a partition, and a
// partition to an owner and its replicas.
//
// A Table depends on nothing but the set of names and the number of copies, so
// nodes that agree on those agree on every partition. Replicas are heirs: the
// first is the owner in the table built without the present owner, and the
// second the owner in the table built without both. A node therefore holds a
// copy of what it is about to inherit.
//
// Tables are immutable and safe for concurrent use. The package is exported
// for Penstock's own nodes and gateways.
package ring

import (
	"encoding/binary"
	"slices"

	"github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
)

// Partitions is the number of partitions. Changing it would move nearly every key.
const Partitions = 4096

const (
	pointsPerNode = 256
	// No node owns more than this multiple of the mean. A tighter bound would
	// move more partitions between nodes that neither joined nor left.
	maxLoad = 1.25
)

// Partition returns the partition of a client key.
func Partition(key string) int {
	return int(xxhash.Sum64String(key) % Partitions)
}

// Table says which nodes hold each partition.
type Table struct {
	nodes   []string
	copies  int
	holders []uint16 // copies entries for each partition
	version uint64
}

// New builds the table for at most 65,536 names, given in any order. Repeated
// names count once, and copies is brought between 1 and the number of names.
// Without names the table is empty.
func New(names []string, copies int) *Table {
	nodes := slices.Compact(slices.Sorted(slices.Values(names)))
	t := &Table{nodes: nodes, copies: min(max(copies, 1), len(nodes))}
	t.version = versionOf(nodes, t.copies)
	if len(nodes) == 0 {
		return t
	}
	t.holders = make([]uint16, Partitions*t.copies)
	t.placeOwners()
	if t.copies > 1 {
		t.placeHeirs()
	}
	return t
}

// Nodes returns the sorted names. The caller must not change them.
func (t *Table) Nodes() []string { return t.nodes }

// Copies returns the number of holders of each partition, its owner included.
func (t *Table) Copies() int { return t.copies }

// Holders returns the holders of a partition as indexes into Nodes: the owner,
// then the replicas in the order in which they inherit it. It is nil for an
// empty table. The caller must not change the result.
func (t *Table) Holders(partition int) []uint16 {
	start, end := partition*t.copies, (partition+1)*t.copies
	return t.holders[start:end:end]
}

// Version returns a nonzero hash of the names and the number of copies.
func (t *Table) Version() uint64 { return t.version }

func versionOf(nodes []string, copies int) uint64 {
	b := binary.AppendUvarint(nil, uint64(copies))
	for _, name := range nodes {
		b = append(binary.AppendUvarint(b, uint64(len(name))), name...)
	}
	return max(xxhash.Sum64(b), 1)
}

type node struct {
	name  string
	index uint16
}

func (n node) String() string { return n.name }

type hasher struct{}

func (hasher) Sum64(b []byte) uint64 { return xxhash.Sum64(b) }

func (t *Table) placeOwners() {
	members := make([]consistent.Member, len(t.nodes))
	for i, name := range t.nodes {
		members[i] = node{name, uint16(i)}
	}
	c := consistent.New(members, consistent.Config{
		Hasher:            hasher{},
		PartitionCount:    Partitions,
		ReplicationFactor: pointsPerNode,
		Load:              maxLoad,
	})
	for p := range Partitions {
		t.Holders(p)[0] = c.GetPartitionOwner(p).(node).index
	}
}
