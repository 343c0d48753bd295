package load

import (
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// minTick bounds what the pacer's wake-ups take from the load's core. The
	// wait that it adds to a check counts as latency.
	minTick = 50 * time.Microsecond
	// maxTick bounds how late the pacer sees that the run has ended.
	maxTick = 50 * time.Millisecond
	// drainTime is how long checks that are overdue at the end may still be sent.
	drainTime = 25 * time.Millisecond
)

// schedule says when each check is due, and which is the next to send. It is
// not safe for concurrent use.
type schedule struct {
	gap  float64 // nanoseconds between checks
	next int64
	end  time.Duration // no check is due from here on
}

func (s *schedule) dueAt(check int64) time.Duration { return time.Duration(float64(check) * s.gap) }

func (s *schedule) overdue(now time.Duration) bool {
	due := s.dueAt(s.next)
	return due <= now && due < s.end
}

// take claims the next check if it is due, and returns when it was.
func (s *schedule) take(now time.Duration) (due time.Duration, ok bool) {
	if !s.overdue(now) {
		return 0, false
	}
	s.next++
	return s.dueAt(s.next - 1), true
}

// pacer runs an open loop. A caller that has its answer takes the next overdue
// check itself, so under heavy load the pacer costs no wake-up per check.
type pacer struct {
	*run
	callers sync.WaitGroup

	mu       sync.Mutex
	schedule schedule
	idle     []chan time.Duration // a stack, so that few goroutines stay warm
	closed   bool
}

// newPacer starts every caller beforehand, so that none is paid for during the run.
func (r *run) newPacer() *pacer {
	p := &pacer{run: r, schedule: schedule{gap: 1e9 / r.Rate, end: r.Duration}}
	var started sync.WaitGroup
	for range r.Callers {
		wake := make(chan time.Duration, 1)
		p.idle = append(p.idle, wake)
		started.Add(1)
		p.callers.Go(func() {
			growStack(0)
			started.Done()
			if due, ok := <-wake; ok {
				p.call(due, wake)
			}
		})
	}
	started.Wait()
	return p
}

// growStack gives the goroutine the stack that either side's client needs.
//
//go:noinline
func growStack(i int) byte {
	var frame [4 << 10]byte
	return frame[i]
}

func (p *pacer) openLoop() error {
	defer p.finish()
	r := p.run
	timer, err := newTimer()
	if err != nil {
		return err
	}
	defer timer.close()
	for !r.stopped.Load() {
		if err := timer.sleep(min(max(p.dispatch(), minTick), maxTick)); err != nil {
			return err
		}
	}
	end := min(r.now(), r.Duration)
	for p.endAt(end) && r.now() < end+drainTime {
		p.dispatch()
		if err := timer.sleep(minTick); err != nil {
			return err
		}
	}
	return nil
}

// dispatch gives overdue checks to idle callers, and returns the time
// until it is needed again.
func (p *pacer) dispatch() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	for last := len(p.idle) - 1; last >= 0; last-- {
		due, ok := p.schedule.take(now)
		if !ok {
			break
		}
		p.idle[last] <- due
		p.idle = p.idle[:last]
	}
	return p.schedule.dueAt(p.schedule.next) - p.now()
}

func (p *pacer) call(due time.Duration, wake chan time.Duration) {
	var t tally
	defer p.merge(&t)
	for {
		// The gateway is drawn for each check. Callers tied to one would come
		// back from it together and make its batches thicker than traffic does.
		source, ok := p.check(p.Gateways[rand.IntN(len(p.Gateways))], &t)
		if !ok {
			return
		}
		now := p.now()
		p.mu.Lock()
		p.histogram.record(source, now-due)
		if p.closed {
			p.mu.Unlock()
			return
		}
		if due, ok = p.schedule.take(now); !ok {
			p.idle = append(p.idle, wake)
		}
		p.mu.Unlock()
		if !ok {
			if due, ok = <-wake; !ok {
				return
			}
		}
	}
}

// endAt cuts the schedule, and reports whether checks are left to send.
func (p *pacer) endAt(end time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.schedule.end = end
	return p.schedule.overdue(end)
}

// finish stops the callers. A check that was never sent is recorded with the
// time that it has waited so far, so that overload cannot hide.
func (p *pacer) finish() {
	p.mu.Lock()
	p.closed = true
	for _, wake := range p.idle {
		close(wake)
	}
	p.mu.Unlock()
	p.callers.Wait()
	now := p.now()
	for due, ok := p.schedule.take(now); ok; due, ok = p.schedule.take(now) {
		p.histogram.record(Server, now-due)
	}
}
