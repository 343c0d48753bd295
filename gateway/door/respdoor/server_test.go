package respdoor

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

func TestBrokenFrameGetsAnErrorAndAClose(t *testing.T) {
	addr := start(t, newServer(t, Config{}))
	for name, broken := range map[string]string{
		"announced gigabyte": "*1\r\n$1073741824\r\n",
		"long value":         frame("ECHO", strings.Repeat("x", 4*maxFrame)),
		"endless line":       strings.Repeat("x", 2*maxFrame),
		"negative length":    "*1\r\n$-5\r\n",
	} {
		c := dial(t, addr)
		c.send(frame("RL.CHECK", name, "api") + broken + frame("PING"))
		c.expect(name, "[1 2 0]")
		c.expect(name, "-ERR Protocol error: …")
		c.expectClosed()
		_ = c.Close()
	}
}

func TestCommandsMayArriveInPieces(t *testing.T) {
	c := dial(t, start(t, newServer(t, Config{})))
	for _, b := range frame("RL.TAKE", "k", "5", "0.001") + "\r\nRL.TAKE k 5 0.001\r\n" {
		c.send(string(b))
	}
	c.expect("array", "[1 4 0]")
	c.expect("inline", "[1 3 0]")
	long := strings.Repeat("x", maxFrame-100)
	c.send(frame("ECHO", long))
	if got, err := readReply(c.replies); got != long {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestAWebPageCannotPostCommands(t *testing.T) {
	addr := start(t, newServer(t, Config{}))
	c := dial(t, addr)
	c.send("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nRL.CHECK k api\r\n")
	c.expect("POST", "-ERR …not HTTP")
	c.expectClosed()
	dial(t, addr).inTurn(exchange{"RL.CHECK k api", "[1 2 0]"})
}

func TestOnlyAuthenticatedClientsMayIdle(t *testing.T) {
	s := newServer(t, Config{Authorize: func(token string) bool { return token == "secret" }})
	s.patience = time.Second
	addr := start(t, s)
	idle := dial(t, addr)
	idle.inTurn(exchange{"AUTH secret", "+OK"})

	silent, halfway := dial(t, addr), dial(t, addr)
	halfway.inTurn(exchange{"AUTH secret", "+OK"})
	halfway.send("*2\r\n$4\r\nECHO")
	silent.expectClosed()
	halfway.expectClosed()
	idle.inTurn(exchange{"PING", "+PONG"})
}

// stall sends commands and reads no reply, until the server stops reading too.
func stall(c *client) {
	c.t.Helper()
	echo := frame("ECHO", strings.Repeat("x", 32<<10))
	for range 4096 {
		_ = c.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		if _, err := io.WriteString(c, echo); errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
	c.t.Fatal("the server took 128 MiB of commands from a client that reads nothing")
}

func TestAClientThatStopsReadingHoldsNobodyUp(t *testing.T) {
	s := newServer(t, Config{})
	addr := start(t, s)
	stall(dial(t, addr))
	dial(t, addr).inTurn(exchange{"PING", "+PONG"})

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Shutdown(ctx); !errors.Is(err, context.Canceled) || s.connected() != 0 {
		t.Errorf("Shutdown returned %v with %d connections open", err, s.connected())
	}
}

func TestConnectionCap(t *testing.T) {
	s := newServer(t, Config{MaxConnections: 1})
	addr := start(t, s)
	first := dial(t, addr)
	first.inTurn(exchange{"PING", "+PONG"})
	if rest, err := io.ReadAll(dial(t, addr)); err != nil || !strings.HasPrefix("-ERR max number of clients reached\r\n", string(rest)) {
		t.Errorf("the second connection got %q, %v", rest, err)
	}
	first.inTurn(exchange{"INFO", "…rejected_connections:1\r\n…"})
}

func TestShutdownClosesIdleConnections(t *testing.T) {
	s := newServer(t, Config{})
	c := dial(t, start(t, s))
	c.inTurn(exchange{"PING", "+PONG"})
	if err := s.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.expectClosed()
}
