package stream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/penstock-rl/penstock/rpc"
	"github.com/penstock-rl/penstock/rpc/auth"
)

const (
	helloTimeout = 5 * time.Second
	// idleTimeout ends a stream whose client has stopped sending, or reading.
	idleTimeout = time.Minute
	// lingerTimeout is how long a stopping node waits for a client to hang up.
	lingerTimeout = 250 * time.Millisecond
	// activeWindow is how long a batch or an active ping counts its gateway.
	activeWindow = 3 * time.Second
)

// Handler is the node behind a Server.
type Handler interface {
	// Serve fills in the request's results. If some have to wait for other nodes,
	// it returns a function that fills those in, and that ends within the
	// request's timeout or when ctx does.
	Serve(r *Request) (finish func(ctx context.Context))
	// Versions goes into every reply.
	Versions() Versions
}

// Server answers check streams. A client that stops reading stalls only its own
// stream, in bounded memory.
type Server struct {
	handler Handler
	secrets auth.Secrets
	logger  *slog.Logger
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	sessions map[*presence]struct{}
}

// presence is what the server knows of one open stream.
type presence struct {
	gatewayID   uint64
	activeUntil atomic.Int64
}

// NewServer returns a server with no streams.
func NewServer(handler Handler, secrets auth.Secrets, logger *slog.Logger) *Server {
	ctx, cancel := context.WithCancel(context.Background())
	return &Server{handler: handler, secrets: secrets, logger: logger, ctx: ctx, cancel: cancel, sessions: map[*presence]struct{}{}}
}

// Gateways returns how many gateways have a stream open, and how many of those
// have been sending checks.
func (s *Server) Gateways() (connected, active int) {
	now, seen := Now(), map[uint64]bool{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.sessions {
		if p.gatewayID != 0 && !seen[p.gatewayID] {
			if seen[p.gatewayID] = time.Duration(p.activeUntil.Load()) > now; seen[p.gatewayID] {
				active++
			}
		}
	}
	return len(seen), active
}

// Close ends every stream, after answering what it has begun.
func (s *Server) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
}

// open registers a session, unless the server is closed.
func (s *Server) open(gatewayID uint64, token string, send func([]byte) error) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil
	}
	p := &presence{gatewayID: gatewayID}
	s.sessions[p] = struct{}{}
	s.running.Add(1)
	return newSession(s.ctx, s.handler, p, s.secrets.Allows(token, auth.Admin), send)
}

func (s *Server) release(session *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session.presence)
	s.running.Done()
}

// ServeConn serves a direct stream whose preamble has been read, and closes it.
func (s *Server) ServeConn(conn net.Conn) {
	defer closeNow(conn)
	r := bufio.NewReaderSize(conn, readBuffer)
	_ = conn.SetDeadline(time.Now().Add(helloTimeout))
	var hello rpc.Hello
	if readGreeting(r, &hello) != nil {
		return
	}
	if !s.secrets.Allows(hello.GetToken(), auth.Check) {
		_ = writeGreeting(conn, "", &rpc.Welcome{Error: "the check token is missing or wrong"})
		return
	}
	session := s.open(hello.GetGatewayId(), hello.GetToken(), func(frames []byte) error {
		_, err := conn.Write(frames)
		return err
	})
	if session == nil {
		return
	}
	defer s.release(session)
	if writeGreeting(conn, "", &rpc.Welcome{}) != nil {
		return
	}
	defer context.AfterFunc(s.ctx, func() {
		_ = conn.SetReadDeadline(time.Now())
		_ = conn.SetWriteDeadline(time.Now().Add(lingerTimeout))
	})()
	if err := s.readConn(conn, r, session); err != nil {
		s.logger.Warn("closing a check stream", "client", conn.RemoteAddr().String(), "error", err)
	}
	if session.finish() == nil && s.ctx.Err() != nil {
		// Closing with unread data would reset the connection and lose the goodbye.
		_ = conn.SetDeadline(time.Now().Add(lingerTimeout))
		if _, err := conn.Write(make([]byte, frameHead)); err == nil {
			_, _ = io.Copy(io.Discard, r)
		}
	}
}

// readConn serves batches until the stream ends, and returns the client's fault
// if that ended it.
func (s *Server) readConn(conn net.Conn, r *bufio.Reader, session *session) error {
	var renewAt time.Duration
	for {
		// Deadlines are too dear to set for every batch.
		if session.lastBatch >= renewAt {
			renewAt = Now() + idleTimeout/10
			_ = conn.SetDeadline(time.Now().Add(idleTimeout + idleTimeout/10))
		}
		if s.ctx.Err() != nil {
			_ = conn.SetDeadline(time.Now().Add(lingerTimeout))
			return nil
		}
		var err error
		if session.next.frame, err = readFrame(r, session.next.frame, maxFrameBytes); err != nil {
			if errors.As(err, &oversizedError{}) {
				return err
			}
			return nil
		}
		if err := session.serve(); err != nil {
			return err
		}
		if !frameBuffered(r) && session.flush() != nil || session.broken.Load() {
			return nil
		}
	}
}

// ServeGRPC serves the same stream over gRPC, whose interceptors have checked
// the token. It reads the messages as unknown fields of an empty one, which
// leaves their decoding to this package.
func (s *Server) ServeGRPC(stream grpc.ServerStream) error {
	session := s.open(rand.Uint64()|1, auth.Token(stream.Context()), func(frames []byte) error {
		for message := range splitFrames(frames) {
			var reply emptypb.Empty
			reply.ProtoReflect().SetUnknown(message)
			if err := stream.SendMsg(&reply); err != nil {
				return err
			}
		}
		return nil
	})
	if session == nil {
		return status.Error(codes.Unavailable, errGoodbye.Error())
	}
	defer s.release(session)
	// Only returning from here interrupts RecvMsg and SendMsg.
	ended := make(chan error, 1)
	go func() { ended <- s.readGRPC(stream, session) }()
	select {
	case err := <-ended:
		return err
	case <-s.ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(lingerTimeout):
		return status.Error(codes.Unavailable, errGoodbye.Error())
	}
}

func (s *Server) readGRPC(stream grpc.ServerStream, session *session) error {
	defer func() { _ = session.finish() }()
	for {
		var message emptypb.Empty
		if err := stream.RecvMsg(&message); err == io.EOF { //nolint:errorlint // gRPC returns it bare
			return nil
		} else if err != nil {
			return err
		}
		if s.ctx.Err() != nil {
			return status.Error(codes.Unavailable, errGoodbye.Error())
		}
		session.next.frame = message.ProtoReflect().GetUnknown()
		if size := len(session.next.frame); size > maxFrameBytes {
			return status.Error(codes.InvalidArgument, oversizedError{int64(size), maxFrameBytes}.Error())
		}
		if err := session.serve(); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		if err := session.flush(); err != nil {
			return err
		}
	}
}
