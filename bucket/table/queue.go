package table

import (
	"time"
	"unsafe"

	"github.com/penstock-rl/penstock/bucket/op"
)

// queueLen is about how many loads from memory a core can wait for at once.
const queueLen = 16

// Queue applies many groups in order, faster than one Apply after another. Half
// of a check's time is spent waiting for its bucket to come from memory, and a
// queue waits for several at once. It is for one goroutine.
type Queue struct {
	table   *Table
	now     time.Duration
	current bool
	n       int
	groups  [queueLen]queued
}

type queued struct {
	ops       []op.Op
	results   []op.Result
	id        ID
	partition int32
}

// Queue returns an empty queue. The arguments are those of Apply.
func (t *Table) Queue(now time.Duration, current bool) Queue {
	return Queue{table: t, now: now, current: current}
}

// Add is Apply, except that the results may come as late as Flush.
func (q *Queue) Add(partition int, ops []op.Op, results []op.Result) {
	if !wellFormed(ops, results) {
		return
	}
	prefetch(unsafe.Pointer(&q.table.stripes[partition]))
	q.groups[q.n] = queued{ops: ops, results: results, id: idOf(&ops[0]), partition: int32(partition)}
	if q.n++; q.n == queueLen {
		q.Flush()
	}
}

// Flush applies what is waiting.
func (q *Queue) Flush() {
	groups := q.groups[:q.n]
	for i := 0; i < len(groups) && len(groups) > 1; i++ {
		if s := q.table.lock(q.now, int(groups[i].partition)); s != nil {
			prefetch(unsafe.Pointer(s.slot(s.home(groups[i].id))))
			prefetch(unsafe.Pointer(unsafe.SliceData(s.limits)))
			prefetch(unsafe.Pointer(unsafe.SliceData(s.journal.changes)))
			s.mu.Unlock()
		}
	}
	for i := range groups {
		g := &groups[i]
		q.table.apply(q.now, int(g.partition), g.id, g.ops, g.results, q.current)
	}
	q.n = 0
}
