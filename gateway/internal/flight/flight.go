// Package flight lets one caller ask a node about a bucket while the others
// wait for what it learns.
package flight

import "time"

// Flight is the question that is out for one bucket. The zero value has none.
// Its owner's lock guards it.
type Flight struct {
	// timeout is the asker's, and zero while nobody asks.
	timeout time.Duration
	// landing is made for the first waiter, since most flights have none.
	landing *Landing
}

// Landing tells waiters that a flight has ended.
type Landing struct {
	// Done is closed at the end.
	Done chan struct{}
	// Unanswered may be read once Done is closed: no node answered the asker.
	Unanswered bool
}

// Open reports whether somebody is asking.
func (f *Flight) Open() bool { return f.timeout != 0 }

// Join makes the caller the asker, who must call End, or returns what to wait
// for. A caller who cannot wait as long as the asker might gets neither.
func (f *Flight) Join(timeout time.Duration) (asker bool, wait *Landing) {
	switch {
	case timeout <= 0 || timeout < f.timeout:
		return false, nil
	case !f.Open():
		f.timeout = timeout
		return true, nil
	case f.landing == nil:
		f.landing = &Landing{Done: make(chan struct{})}
	}
	return false, f.landing
}

// End wakes the waiters. Without an open flight it does nothing.
func (f *Flight) End(unanswered bool) {
	if f.landing != nil {
		f.landing.Unanswered = unanswered
		close(f.landing.Done)
	}
	*f = Flight{}
}
