package tally

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/penstock-rl/penstock/rpc"
)

// Together these are the most clients that a report may hold.
const (
	topSets = 256
	topWays = 4
)

// Top finds the most refused clients in fixed memory. A newcomer to a full set
// wears down its weakest member, so a client that is refused often stays. Counts
// are exact from the moment that a client got in, and so never too high.
type Top struct {
	table atomic.Pointer[[topSets]topSet] // made at the first refusal
}

type topSet struct {
	mu      sync.Mutex
	clients [topWays]client
}

type client struct {
	id              uint64
	rule            *Rule
	key             []byte // reused, so that a stream of new keys allocates nothing
	refused, weight uint64
}

// Refused counts a refusal of the bucket with this id.
func (t *Top) Refused(id uint64, rule *Rule, key string) {
	table := t.table.Load()
	if table == nil {
		t.table.CompareAndSwap(nil, new([topSets]topSet))
		table = t.table.Load()
	}
	s := &table[id%topSets]
	s.mu.Lock()
	defer s.mu.Unlock()
	weakest := &s.clients[0]
	for i := range s.clients {
		c := &s.clients[i]
		if c.id == id {
			c.refused++
			c.weight++
			return
		}
		if c.weight < weakest.weight {
			weakest = c
		}
	}
	if weakest.weight > 1 {
		weakest.weight--
		return
	}
	*weakest = client{id: id, rule: rule, key: append(weakest.key[:0], key...), refused: 1, weight: 1}
}

// drain returns the clients of each rule, and starts again.
func (t *Top) drain() map[*Rule][]*rpc.ClientReport {
	table := t.table.Load()
	if table == nil {
		return nil
	}
	reports := make(map[*Rule][]*rpc.ClientReport)
	for i := range table {
		s := &table[i]
		s.mu.Lock()
		for j := range s.clients {
			if c := &s.clients[j]; c.refused > 0 {
				reports[c.rule] = append(reports[c.rule], &rpc.ClientReport{ClientKey: bytes.Clone(c.key), Refused: c.refused})
				*c = client{key: c.key}
			}
		}
		s.mu.Unlock()
	}
	return reports
}
