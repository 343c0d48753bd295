//go:build amd64 || arm64

package table

import "unsafe"

// prefetch starts to load the two cache lines from p on. It never faults.
//
//go:noescape
func prefetch(p unsafe.Pointer)
