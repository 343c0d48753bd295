//go:build unix

package table

import (
	"syscall"
)

func mapMemory(size int) ([]byte, error) {
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err == nil && size > smallBytes {
		adviseHugePages(memory[smallBytes:])
	}
	return memory, err
}

// smallBytes is how much is left in ordinary pages, so that a table with few
// buckets stays small.
const smallBytes = 8 << 20

func unmapMemory(memory []byte) {
	_ = syscall.Munmap(memory) // fails only for memory that Mmap did not return
}
