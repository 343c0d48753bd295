package httplimit_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/websocket"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/gateway/httplimit"
)

func newLimiter(t testing.TB, rules ...rule.Rule) *gateway.Client {
	t.Helper()
	c, err := gateway.New(gateway.Config{Rules: rules})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func perIP(rate string) rule.Rule { return rule.Rule{ID: "api", KeyBy: []string{"ip"}, Rate: rate} }

func limited(t *testing.T, cfg httplimit.Config, rules ...rule.Rule) http.Handler {
	return httplimit.New(newLimiter(t, rules...), cfg)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

func get(h http.Handler, target, peer string, forwardedFor ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	r.RemoteAddr, r.Header["X-Forwarded-For"] = peer, forwardedFor
	h.ServeHTTP(w, r)
	return w
}

const peer = "192.0.2.1:1000"

func TestHeadersAndProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := perIP("6/min")
		r.Capacity = 2
		h := limited(t, httplimit.Config{}, r)
		var w *httptest.ResponseRecorder
		for _, want := range []string{
			`200 2 1 10 "api";q=6;w=60;penstock-burst=2 "api";r=1;t=10 `,
			`200 2 0 20 "api";q=6;w=60;penstock-burst=2 "api";r=0;t=10 `,
			`429 2 0 20 "api";q=6;w=60;penstock-burst=2 "api";r=0;t=10 10`,
		} {
			w = get(h, "/", peer)
			got := strconv.Itoa(w.Code)
			for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit-Policy", "RateLimit", "Retry-After"} {
				got += " " + w.Header().Get(name)
			}
			if got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
		var problem struct {
			Status   int
			Policies []string `json:"violated-policies"`
		}
		err := json.Unmarshal(w.Body.Bytes(), &problem)
		if err != nil || problem.Status != 429 || len(problem.Policies) != 1 || w.Header().Get("Content-Type") != "application/problem+json" {
			t.Errorf("%v: %s", err, w.Body)
		}
	})
}

func TestWhoeverSleepsForRetryAfterPasses(t *testing.T) {
	for rate, want := range map[string]int{"1/200ms": 1, "1/1500ms": 2, "1/2s": 2} {
		synctest.Test(t, func(t *testing.T) {
			h := limited(t, httplimit.Config{}, perIP(rate))
			get(h, "/", peer)
			got, _ := strconv.Atoi(get(h, "/", peer).Header().Get("Retry-After"))
			time.Sleep(time.Duration(got) * time.Second)
			if code := get(h, "/", peer).Code; got != want || code != http.StatusOK {
				t.Errorf("%s: Retry-After %d, want %d; then %d", rate, got, want, code)
			}
		})
	}
}

func TestOneClientHasOneBucket(t *testing.T) {
	cfg := httplimit.Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	for name, send := range map[string]func(h http.Handler, i int) *httptest.ResponseRecorder{
		"a header from an untrusted peer": func(h http.Handler, i int) *httptest.ResponseRecorder {
			return get(h, "/", fmt.Sprintf("192.0.2.1:%d", 1000+i), fmt.Sprintf("198.51.100.%d", i))
		},
		"a varied leftmost entry and port": func(h http.Handler, i int) *httptest.ResponseRecorder {
			return get(h, "/", "10.0.0.1:1", fmt.Sprintf("198.51.100.%d, 192.0.2.1:%d, 10.1.1.%d", i, 1000+i, i))
		},
		"one IPv6 /64": func(h http.Handler, i int) *httptest.ResponseRecorder {
			return get(h, "/", fmt.Sprintf("[2001:db8::%x]:1", i+1))
		},
		"a mapped IPv4 address": func(h http.Handler, i int) *httptest.ResponseRecorder {
			return get(h, "/", []string{peer, "[::ffff:192.0.2.1]:1"}[i%2])
		},
	} {
		h := limited(t, cfg, perIP("1/hour"))
		for i := range 100 {
			if code := send(h, i).Code; (code == http.StatusOK) != (i == 0) {
				t.Fatalf("%s: request %d got %d", name, i, code)
			}
		}
		if get(h, "/", "10.0.0.1:1", "203.0.113.5").Code != http.StatusOK {
			t.Errorf("%s: another client was refused", name)
		}
	}
}

func TestClientsWithoutAKeyGetABucketEach(t *testing.T) {
	h := limited(t, httplimit.Config{Identify: func(*http.Request) gateway.Attributes {
		return gateway.Attributes{"api_key": "", "ip": ""}
	}}, rule.Rule{ID: "api", KeyBy: []string{"api_key"}, Rate: "1/hour"})
	if a, b, again := get(h, "/", peer).Code, get(h, "/", "192.0.2.2:1").Code, get(h, "/", peer).Code; a != 200 || b != 200 || again != 429 {
		t.Errorf("got %d, %d and %d", a, b, again)
	}
}

func TestRespelledPathsMatch(t *testing.T) {
	h := limited(t, httplimit.Config{}, rule.Rule{ID: "login", Match: rule.Match{"path": rule.Is("/login")}, KeyBy: []string{"ip"}, Block: true})
	for _, target := range []string{"/login", "//login", "/login/", "/x/../login", "/%6cogin", "/login?a=1"} {
		if w := get(h, target, peer); w.Code != http.StatusTooManyRequests || w.Header().Get("Retry-After") != "60" {
			t.Errorf("%s got %d, %v", target, w.Code, w.Header())
		}
	}
	for _, target := range []string{"/loginx", "/login%3Fa", "/login%23", "/%256cogin"} {
		if w := get(h, target, peer); w.Code != http.StatusOK || len(w.Header()) != 0 {
			t.Errorf("%s got %d, %v", target, w.Code, w.Header())
		}
	}
}

func TestAShadowRuleLeavesNoTrace(t *testing.T) {
	r := perIP("1/hour")
	r.Shadow = true
	h := limited(t, httplimit.Config{}, r)
	for range 3 {
		if w := get(h, "/", peer); w.Code != http.StatusOK || len(w.Header()) != 0 {
			t.Errorf("got %d, %v", w.Code, w.Header())
		}
	}
}

func TestHandlersReadAndSettleTheirDecision(t *testing.T) {
	cfg := httplimit.Config{OnRefuse: func(w http.ResponseWriter, _ *http.Request, d gateway.Decision) {
		http.Error(w, d.RuleID, http.StatusTeapot)
	}}
	h := httplimit.New(newLimiter(t, perIP("10/day")), cfg)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, _ := httplimit.FromContext(r.Context())
		fmt.Fprint(w, d.Remaining, httplimit.Settle(r.Context(), "api", 6))
	}))
	for _, want := range []string{"200 9 <nil>", "200 3 <nil>", "418 api\n"} {
		if w := get(h, "/", peer); fmt.Sprint(w.Code, " ", w.Body) != want {
			t.Errorf("got %d %q, want %q", w.Code, w.Body, want)
		}
	}
	if _, ok := httplimit.FromContext(t.Context()); ok || !errors.Is(httplimit.Settle(t.Context(), "api", 0), httplimit.ErrNoDecision) {
		t.Error("found a decision outside the middleware")
	}
}

func TestStreamingAndWebSockets(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/echo", websocket.Handler(func(c *websocket.Conn) { _, _ = io.Copy(c, c) }))
	mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	server := httptest.NewServer(httplimit.New(newLimiter(t, perIP("10/hour")), httplimit.Config{})(mux))
	defer server.Close()

	reply, err := server.Client().Get(server.URL + "/events")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if line, err := bufio.NewReader(reply.Body).ReadString('\n'); line != "first\n" || reply.Header.Get("X-RateLimit-Remaining") != "9" {
		t.Errorf("streamed %q, %v, with %v", line, err, reply.Header)
	}

	socket, err := websocket.Dial("ws://"+server.Listener.Addr().String()+"/echo", "", server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	var echo string
	if err := errors.Join(websocket.Message.Send(socket, "ping"), websocket.Message.Receive(socket, &echo)); err != nil || echo != "ping" {
		t.Errorf("echoed %q, %v", echo, err)
	}
}
