//go:build unix

package table

import "syscall"

// mapMemory does not ask for huge pages. They make checks about a sixth faster,
// but in a virtual machine the first touch of each can stall for milliseconds.
func mapMemory(size int) ([]byte, error) {
	return syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
}

func unmapMemory(memory []byte) {
	_ = syscall.Munmap(memory) // fails only for memory that Mmap did not return
}
