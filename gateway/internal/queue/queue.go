// Package queue lines up the callers that wait for one bucket, so that they are
// served in the order in which they came and only the first asks the node.
//
// A line exists only while somebody stands in it, so memory follows the number
// of blocked callers. Lines is safe for concurrent use; its zero value is ready.
package queue

import (
	"context"
	"sync"
)

// Bucket names a line.
type Bucket struct{ Rule, Key string }

// Lines holds one line for each bucket that has waiters.
type Lines struct {
	mu    sync.Mutex
	lines map[Bucket]*line
}

type line struct {
	// front holds a value while somebody is first. A channel wakes blocked
	// senders in order, which a mutex does not promise.
	front   chan struct{}
	waiters int
}

// Empty reports whether nobody waits for the bucket.
func (l *Lines) Empty(b Bucket) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines[b] == nil
}

// Do calls first once the caller is first in line, unless ctx ends before.
func (l *Lines) Do(ctx context.Context, b Bucket, first func() error) error {
	ln := l.join(b)
	defer l.leave(b, ln)
	select {
	case ln.front <- struct{}{}:
		defer func() { <-ln.front }()
		return first()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Lines) join(b Bucket) *line {
	l.mu.Lock()
	defer l.mu.Unlock()
	ln := l.lines[b]
	if ln == nil {
		if l.lines == nil {
			l.lines = make(map[Bucket]*line)
		}
		ln = &line{front: make(chan struct{}, 1)}
		l.lines[b] = ln
	}
	ln.waiters++
	return ln
}

func (l *Lines) leave(b Bucket, ln *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ln.waiters--; ln.waiters == 0 {
		delete(l.lines, b)
	}
}
