package rig

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	linkChunkBytes = 32 << 10
	// linkChunks is how much may be in flight one way before the sender is made to wait.
	linkChunks = 256
)

// Link is a long-distance line with a load balancer at its far end: a TCP proxy
// on loopback that delays what it carries, and can be cut.
type Link struct {
	listener net.Listener
	cancel   context.CancelFunc
	wg       sync.WaitGroup

	backends atomic.Pointer[[]string]
	turn     atomic.Uint32
	delay    atomic.Int64
	cut      atomic.Bool
}

// NewLink starts a link with this delay in each direction, and no backends yet.
func NewLink(delay time.Duration) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &Link{listener: listener, cancel: cancel}
	l.SetDelay(delay)
	l.SetBackends()
	l.wg.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.wg.Go(func() { l.carry(ctx, near) })
		}
	})
	return l, nil
}

// Addr returns the HOST:PORT of the near end.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// SetBackends says where new connections go, in turn, skipping any that refuse.
func (l *Link) SetBackends(addrs ...string) { l.backends.Store(&addrs) }

// SetDelay changes the delay in each direction.
func (l *Link) SetDelay(d time.Duration) { l.delay.Store(int64(d)) }

// SetCut cuts or repairs the link. A cut link is silent rather than closed, and
// delivers what it held when it is repaired, as TCP does.
func (l *Link) SetCut(cut bool) { l.cut.Store(cut) }

// Close ends every connection.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.cancel()
	l.wg.Wait()
}

func (l *Link) carry(ctx context.Context, near net.Conn) {
	defer near.Close()
	if !l.hold(ctx, time.Now()) {
		return
	}
	far := l.dial(ctx)
	if far == nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		chunks := make(chan chunk, linkChunks)
		wg.Go(func() { collect(ctx, ends[0], chunks) })
		wg.Go(func() {
			l.deliver(ctx, chunks, ends[1])
			cancel()
		})
	}
	<-ctx.Done()
	near.Close()
	far.Close()
	wg.Wait()
	cancel()
}

func (l *Link) dial(ctx context.Context) net.Conn {
	backends, first := *l.backends.Load(), int(l.turn.Add(1))
	for i := range backends {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", backends[(first+i)%len(backends)]); err == nil {
			return conn
		}
	}
	return nil
}

// chunk is what one read returned. One without data is the end of the stream.
type chunk struct {
	data []byte
	sent time.Time
}

func collect(ctx context.Context, from net.Conn, chunks chan<- chunk) {
	buf := make([]byte, linkChunkBytes)
	for {
		n, _ := from.Read(buf) // a TCP read returns data or an error, never both
		select {
		case chunks <- chunk{slices.Clone(buf[:n]), time.Now()}:
		case <-ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

func (l *Link) deliver(ctx context.Context, chunks <-chan chunk, to net.Conn) {
	for {
		select {
		case c := <-chunks:
			if !l.hold(ctx, c.sent) || len(c.data) == 0 {
				return
			}
			if _, err := to.Write(c.data); err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// hold waits until something sent at that time may arrive, or reports that ctx ended.
func (l *Link) hold(ctx context.Context, sent time.Time) bool {
	for {
		wait := time.Duration(l.delay.Load()) - time.Since(sent)
		if l.cut.Load() {
			wait = 2 * pollEvery
		}
		if wait <= 0 {
			return true
		}
		select {
		case <-time.After(min(wait, 10*pollEvery)):
		case <-ctx.Done():
			return false
		}
	}
}
