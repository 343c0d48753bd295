//go:build !linux

package load

import "time"

// timer is the runtime's own, which kqueue does not round to milliseconds.
type timer struct{}

func newTimer() (*timer, error) { return &timer{}, nil }

func (*timer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*timer) close() {}
