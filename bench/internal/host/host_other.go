//go:build !linux

package host

import (
	"errors"
	"time"
)

// Pin fails: only Linux lets a process choose its core.
func Pin() (Cores, error) { return Cores{}, errors.New("pinning needs Linux") }

// CPUTime returns errors.ErrUnsupported.
func CPUTime(int) (time.Duration, error) { return 0, errors.ErrUnsupported }

// Resident returns errors.ErrUnsupported.
func Resident(int) (int64, error) { return 0, errors.ErrUnsupported }

func model() string { return "" }
