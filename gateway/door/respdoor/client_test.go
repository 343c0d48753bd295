package respdoor

import (
	"bufio"
	"context"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway/door/internal/doortest"
)

func newServer(t testing.TB, config Config) *Server {
	return New(doortest.Limiter(t,
		rule.Rule{ID: "api", Capacity: 3, Rate: "1/hour"},
		rule.Rule{ID: namespace, Capacity: 7, Rate: "1/hour"},
	), config)
}

// start serves until the test ends, and returns the address.
func start(t *testing.T, s *Server) string {
	l := doortest.Listen(t)
	served := make(chan error, 1)
	go func() { served <- s.Serve(l) }()
	t.Cleanup(func() {
		if err := s.Shutdown(context.Background()); err != nil {
			t.Error("Shutdown:", err)
		}
		if err := <-served; err != nil {
			t.Error("Serve:", err)
		}
	})
	return l.Addr().String()
}

// client shows the bytes on the wire, which real clients hide.
type client struct {
	t *testing.T
	net.Conn
	replies *bufio.Reader
}

func dial(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return &client{t, conn, bufio.NewReader(conn)}
}

func (c *client) send(raw string) {
	c.t.Helper()
	if _, err := io.WriteString(c, raw); err != nil {
		c.t.Fatal(err)
	}
}

// readReply returns the next reply as text, such as "[1 9 0]" or "-ERR no".
func readReply(r *bufio.Reader) (string, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return line, err
	}
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch kind := line[0]; {
	case kind == ':':
		return line[1:], nil
	case kind == '$' && n >= 0:
		bulk := make([]byte, n+2)
		_, err := io.ReadFull(r, bulk)
		return string(bulk[:n]), err
	case kind == '*' || kind == '%':
		before, after := "[", "]"
		if kind == '%' {
			n, before, after = 2*n, "{", "}"
		}
		items := make([]string, n)
		for i := range items {
			if items[i], err = readReply(r); err != nil {
				return "", err
			}
		}
		return before + strings.Join(items, " ") + after, nil
	}
	return line, nil
}

// expect reads a reply. In want, "…" stands for any text.
func (c *client) expect(after, want string) {
	c.t.Helper()
	got, err := readReply(c.replies)
	pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$"
	if err != nil || !regexp.MustCompile(pattern).MatchString(got) {
		c.t.Fatalf("%.80s: got %q, %v; want %q", after, got, err, want)
	}
}

func (c *client) expectClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.replies); len(rest) > 0 || err != nil {
		c.t.Fatalf("got %q, %v; want a clean close", rest, err)
	}
}

// exchange is a command, its words parted by single spaces, and its reply.
type exchange struct{ command, want string }

func (c *client) inTurn(script ...exchange) {
	c.t.Helper()
	for _, e := range script {
		c.pipelined(e)
	}
}

func (c *client) pipelined(script ...exchange) {
	c.t.Helper()
	var all strings.Builder
	for _, e := range script {
		all.WriteString(frame(strings.Split(e.command, " ")...))
	}
	c.send(all.String())
	for _, e := range script {
		c.expect(e.command, e.want)
	}
}
