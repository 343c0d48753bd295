package table

import "syscall"

// adviseHugePages spares a large table a TLB miss on every check.
func adviseHugePages(memory []byte) {
	_ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) // only advice
}
