package baseline

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/penstock-rl/penstock/bench/internal/load"
)

// echoBytes is about the size of one check on the wire.
const echoBytes = 64

// ServeEcho sends back whatever it reads, until the listener is closed and its
// clients have left. No server on Go's network stack can do less for a message.
func ServeEcho(listener net.Listener) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		connections.Go(func() {
			defer conn.Close()
			// Not io.Copy, which splices: that takes more system calls for a small message.
			buffer := make([]byte, 16<<10)
			for {
				n, err := conn.Read(buffer)
				if err != nil {
					return
				}
				if _, err := conn.Write(buffer[:n]); err != nil {
					return
				}
			}
		})
	}
}

// Echo is a load.Gateway that makes a bare round trip for each check, one at a
// time, and allows it.
type Echo struct {
	mu      sync.Mutex
	conn    net.Conn
	message [echoBytes]byte
}

// DialEcho connects to ServeEcho.
func DialEcho(ctx context.Context, addr string) (*Echo, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	return &Echo{conn: conn}, err
}

// Check implements load.Gateway.
func (e *Echo) Check(context.Context, load.Request) (load.Answer, error) {
	return load.Answer{Allowed: true}, e.roundTrip(e.message[:])
}

// NewBatch implements load.Gateway with one round trip a batch.
func (e *Echo) NewBatch() load.Batch {
	var message []byte
	return func(_ context.Context, _ []load.Request, answers []load.Answer) error {
		message = message[:0]
		for i := range answers {
			answers[i] = load.Answer{Allowed: true}
			message = append(message, make([]byte, echoBytes)...)
		}
		return e.roundTrip(message)
	}
}

// Close implements load.Gateway.
func (e *Echo) Close() error { return e.conn.Close() }

func (e *Echo) roundTrip(message []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, err := e.conn.Write(message); err != nil {
		return err
	}
	_, err := io.ReadFull(e.conn, message)
	return err
}
