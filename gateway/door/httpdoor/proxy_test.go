package httpdoor

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway/door/internal/doortest"
)

// startProxy allows each user, or else each address, two requests to upstream.
func startProxy(t *testing.T, config Config, upstream http.Handler) *httptest.Server {
	return startPatientProxy(t, config, uploadPatience, upstream)
}

func startPatientProxy(t *testing.T, config Config, patience time.Duration, upstream http.Handler) *httptest.Server {
	backend := httptest.NewServer(upstream)
	t.Cleanup(backend.Close)
	target, err := url.Parse(backend.URL)
	if err != nil {
		t.Fatal(err)
	}
	limiter := doortest.Limiter(t, rule.Rule{ID: "api", Rate: "2/hour", KeyBy: []string{"user"}})
	config.AttributeHeaders = map[string]string{"user": "X-User"}
	p := NewProxy(limiter, target, quiet(config)).(*proxy)
	p.patience = patience
	front := httptest.NewServer(p)
	t.Cleanup(front.Close)
	return front
}

type reply struct {
	status int
	header http.Header
	body   string
}

func send(t *testing.T, front *httptest.Server, target string, header http.Header) reply {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, front.URL+target, strings.NewReader("hello"))
	if err != nil {
		t.Fatal(err)
	}
	r.Host, r.Header = "api.test", header
	resp, err := front.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return reply{resp.StatusCode, resp.Header, string(body)}
}

func describeRequest(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("X-RateLimit-Limit", "the upstream's")
	fmt.Fprintf(w, "%s %s %s from %s by %s", r.Host, r.RequestURI, body, r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Forwarded-Proto"))
}

func forwarded(user string) http.Header {
	return http.Header{"X-User": {user}, "X-Forwarded-For": {"198.51.100.1"}, "X-Forwarded-Proto": {"https"}, "Expect": {"100-continue"}}
}

func TestProxyPassesOnlyTheLimit(t *testing.T) {
	var served atomic.Int32
	front := startProxy(t, Config{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		describeRequest(w, r)
	}))
	for _, user := range []string{"ann", "bob"} {
		got := send(t, front, "//a%2Fb?x=1;y=%", forwarded(user))
		if want := "api.test //a%2Fb?x=1;y=% hello from 127.0.0.1 by http"; got.body != want || fmt.Sprint(got.header.Values("X-RateLimit-Limit")) != "[2]" {
			t.Errorf("got %+v, want %q and our limit alone", got, want)
		}
	}
	if got := send(t, front, "/", forwarded("cat")); got.status != 429 || got.header.Get("Retry-After") == "" || served.Load() != 2 {
		t.Errorf("got %+v after %d were served", got, served.Load())
	}
}

func TestProxyBelievesATrustedProxy(t *testing.T) {
	front := startProxy(t, Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}, http.HandlerFunc(describeRequest))
	for _, user := range []string{"ann", "ann", "bob"} {
		if got, want := send(t, front, "/", forwarded(user)), "api.test / hello from 198.51.100.1, 127.0.0.1 by https"; got.body != want {
			t.Errorf("%s: got %+v, want %q", user, got, want)
		}
	}
	if got := send(t, front, "/", forwarded("ann")); got.status != 429 {
		t.Errorf("ann's third request: got %+v", got)
	}
}

func TestProxyStreams(t *testing.T) {
	front := startProxy(t, Config{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	resp, err := front.Client().Get(front.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestProxyCountsAWebSocketOnce(t *testing.T) {
	front := startProxy(t, Config{}, websocket.Handler(func(ws *websocket.Conn) { _, _ = io.Copy(ws, ws) }))
	for i := range 3 {
		ws, err := websocket.Dial("ws"+strings.TrimPrefix(front.URL, "http"), "", front.URL)
		if (err == nil) != (i < 2) {
			t.Fatalf("socket %d of a limit of 2: %v", i+1, err)
		}
		if err != nil {
			break
		}
		for _, sent := range []string{"a", "b", "c"} {
			var got string
			if err := websocket.Message.Send(ws, sent); err != nil {
				t.Fatal(err)
			}
			if err := websocket.Message.Receive(ws, &got); got != sent {
				t.Fatalf("sent %q, got %q, %v", sent, got, err)
			}
		}
		_ = ws.Close()
	}
}

func TestProxyReportsAFailedUpstream(t *testing.T) {
	front := startProxy(t, Config{}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	got := send(t, front, "/", http.Header{})
	if got.status != 502 || got.header.Get("Content-Type") != "application/problem+json" || got.header.Get("X-RateLimit-Remaining") != "1" {
		t.Errorf("got %+v", got)
	}
}
