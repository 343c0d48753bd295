//go:build unix && !linux

package table

func adviseHugePages([]byte) {}
