package node

// MinMemory is the least that a node can be given.
const MinMemory = 64 << 20

// Budget is how a process's memory is shared out, in bytes.
type Budget struct {
	// Table holds the buckets, outside the Go heap.
	Table int64
	// Runtime is for the Go runtime's soft limit. It includes Regions, which holds
	// the spending that waits for other regions.
	Runtime, Regions int64
}

// Divide shares out a process's memory. What is left over is for the program's
// own code.
func Divide(maxMemory int64, withRegions bool) Budget {
	const code = 24 << 20
	b := Budget{Runtime: max(28<<20, maxMemory/8)}
	if withRegions {
		b.Regions = (maxMemory - code - b.Runtime) / 5
		b.Runtime += b.Regions
	}
	b.Table = maxMemory - code - b.Runtime
	return b
}
