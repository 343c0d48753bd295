package ring_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/penstock-rl/penstock/ring"
)

func names(rng *rand.Rand, n int) []string {
	prefix := fmt.Sprintf("%x", rng.Uint32())
	out := make([]string, n)
	for i := range out {
		out[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return out
}

func holder(t *ring.Table, partition, rank int) string {
	return t.Nodes()[t.Holders(partition)[rank]]
}

func without(all []string, gone ...string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(n string) bool { return slices.Contains(gone, n) })
}

func fingerprint(t *ring.Table) uint64 {
	h := xxhash.New()
	for p := range ring.Partitions {
		fmt.Fprint(h, t.Holders(p))
	}
	return h.Sum64()
}

func TestProperties(t *testing.T) {
	for _, n := range []int{1, 2, 3, 4, 5, 6, 10, 17, 30, 100} {
		t.Run(fmt.Sprint(n, " nodes"), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, uint64(n)))
			all := names(rng, n)
			table := ring.New(all, 3)
			checkBalance(t, table)

			rng.Shuffle(n, func(i, j int) { all[i], all[j] = all[j], all[i] })
			if other := ring.New(append(all, all[0]), 3); fingerprint(other) != fingerprint(table) || other.Version() != table.Version() {
				t.Error("the order of the names, or a repeated one, changed the table")
			}
			if n > 1 {
				checkLoss(t, table, all[0])
			}
			if n > 2 {
				checkSecondLoss(t, table, rng.IntN(ring.Partitions))
			}
		})
	}
}

func checkBalance(t *testing.T, table *ring.Table) {
	t.Helper()
	owned := make([]float64, len(table.Nodes()))
	for p := range ring.Partitions {
		holders := table.Holders(p)
		if distinct := slices.Compact(slices.Sorted(slices.Values(holders))); len(distinct) != min(3, len(owned)) {
			t.Fatalf("partition %d has holders %v", p, holders)
		}
		owned[holders[0]]++
	}
	mean := ring.Partitions / float64(len(owned))
	if least, most := slices.Min(owned), slices.Max(owned); least < mean/2 || most > math.Ceil(1.25*mean) {
		t.Errorf("nodes own %v to %v partitions, with a mean of %.0f", least, most, mean)
	}
}

// Read backwards, a loss is a join, so this bounds the movement of both.
func checkLoss(t *testing.T, before *ring.Table, lost string) {
	t.Helper()
	after := ring.New(without(before.Nodes(), lost), 1)
	strays := 0
	for p := range ring.Partitions {
		switch owner, next := holder(before, p, 0), holder(after, p, 0); {
		case owner == lost && next != holder(before, p, 1):
			t.Fatalf("partition %d went to %s, but its replica was %s", p, next, holder(before, p, 1))
		case owner != lost && next != owner:
			strays++
		}
	}
	if strays > ring.Partitions/100 {
		t.Errorf("%d partitions moved between nodes that stayed", strays)
	}
}

func checkSecondLoss(t *testing.T, before *ring.Table, sample int) {
	t.Helper()
	lost := []string{holder(before, sample, 0), holder(before, sample, 1)}
	after := ring.New(without(before.Nodes(), lost...), 1)
	for p := range ring.Partitions {
		both := slices.Contains(lost, holder(before, p, 0)) && slices.Contains(lost, holder(before, p, 1))
		if both && holder(after, p, 0) != holder(before, p, 2) {
			t.Fatalf("partition %d went to %s, but its last copy was on %s", p, holder(after, p, 0), holder(before, p, 2))
		}
	}
}

func TestCopies(t *testing.T) {
	three := ring.New([]string{"a", "b", "c"}, 3)
	versions := map[uint64]bool{}
	for asked, want := range map[int]int{-1: 1, 0: 1, 1: 1, 2: 2, 3: 3, 4: 3} {
		table := ring.New(three.Nodes(), asked)
		versions[table.Version()] = true
		for p := range ring.Partitions {
			if table.Copies() != want || !slices.Equal(table.Holders(p), three.Holders(p)[:want]) {
				t.Fatalf("%d copies: partition %d has %v, want the first %d of %v", asked, p, table.Holders(p), want, three.Holders(p))
			}
		}
	}
	if len(versions) != 3 {
		t.Errorf("three different tables have %d versions", len(versions))
	}
	if ring.New([]string{"ab", "c"}, 1).Version() == ring.New([]string{"a", "bc"}, 1).Version() {
		t.Error("names run together in the version")
	}
}

func TestEmpty(t *testing.T) {
	table := ring.New(nil, 2)
	if table.Holders(7) != nil || table.Copies() != 0 || len(table.Nodes()) != 0 || table.Version() == 0 {
		t.Errorf("empty table: %+v", table)
	}
}

// Nodes of two releases share a cluster during an upgrade, so placement must never change.
func TestPlacementIsStable(t *testing.T) {
	table := ring.New([]string{"node-1", "node-2", "node-3", "node-4", "node-5"}, 3)
	got := fmt.Sprintf("%d %v %x", ring.Partition("alice"), table.Holders(ring.Partition("alice")), fingerprint(table))
	if want := "73 [1 3 4] b7fea19e64e3c1f2"; got != want {
		t.Errorf("placement is %q, want %q", got, want)
	}
}

func TestLookupDoesNotAllocate(t *testing.T) {
	table := ring.New([]string{"a", "b", "c"}, 2)
	if n := testing.AllocsPerRun(100, func() { _ = table.Holders(ring.Partition("alice")) }); n != 0 {
		t.Errorf("%v allocations a lookup", n)
	}
}

func BenchmarkNew(b *testing.B) {
	for _, n := range []int{5, 10, 100} {
		all := names(rand.New(rand.NewPCG(1, 1)), n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				ring.New(all, 3)
			}
		})
	}
}
