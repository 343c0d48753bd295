package stream

import (
	"context"
	"sync"
)

// Pool keeps a Client for each address of a changing set of nodes. It is safe
// for concurrent use.
type Pool struct {
	config   Config
	ctx      context.Context
	cancel   context.CancelFunc
	retiring sync.WaitGroup

	mu      sync.Mutex
	clients map[Endpoint]*Client // nil once closed
}

// Endpoint is a node's address. Boot may tell apart its runs, so that a new one
// is dialled at once.
type Endpoint struct {
	Addr string
	Boot uint64
}

// NewPool returns an empty pool, whose clients take all but Addr from config.
func NewPool(config Config) *Pool {
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{config: config, ctx: ctx, cancel: cancel, clients: map[Endpoint]*Client{}}
}

// Set passes a client for each endpoint to use. The other clients then finish
// their calls and close. After Close it does nothing.
func (p *Pool) Set(endpoints []Endpoint, use func([]*Client)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients == nil {
		return
	}
	next, list := make(map[Endpoint]*Client, len(endpoints)), make([]*Client, len(endpoints))
	for i, e := range endpoints {
		if next[e] == nil {
			next[e] = p.clients[e]
		}
		if next[e] == nil {
			config := p.config
			config.Addr = e.Addr
			next[e] = Dial(config)
		}
		list[i] = next[e]
	}
	use(list)
	for e, c := range p.clients {
		if next[e] == nil {
			p.retiring.Go(func() { c.Retire(p.ctx) })
		}
	}
	p.clients = next
}

// Close closes every client.
func (p *Pool) Close() {
	p.cancel()
	p.mu.Lock()
	clients := p.clients
	p.clients = nil
	p.mu.Unlock()
	for _, c := range clients {
		c.Close()
	}
	p.retiring.Wait()
}
