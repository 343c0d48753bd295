package httpdoor

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway/door/internal/doortest"
)

const (
	trusted  = "10.0.0.1:999"
	stranger = "192.0.2.9:999"
)

func newForwardAuth(t *testing.T) (http.Handler, *bytes.Buffer) {
	var log bytes.Buffer
	return New(doortest.Limiter(t, rule.Rule{
		ID: "login", Rate: "1/hour", KeyBy: []string{"user"},
		Match: rule.Match{"path": rule.Is("/login"), "method": rule.Is("POST"), "host": rule.Is("api.test")},
	}), Config{
		TrustedProxies:   []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
		AttributeHeaders: map[string]string{"user": "x-user"},
		Logger:           slog.New(slog.NewTextHandler(&log, nil)),
	}), &log
}

// ask describes a login, with further header lines given as "Name: value".
func ask(door http.Handler, route, peer string, lines ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, route, nil)
	r.RemoteAddr = peer
	r.Header.Set("X-Forwarded-Method", "POST")
	r.Header.Set("X-Forwarded-Host", "API.test:443")
	r.Header.Set("X-Forwarded-Uri", "/login")
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	w := httptest.NewRecorder()
	door.ServeHTTP(w, r)
	return w
}

func TestForwardAuthKnowsTheClient(t *testing.T) {
	door, log := newForwardAuth(t)
	for _, step := range []struct {
		peer   string
		lines  []string
		status int
	}{
		{trusted, []string{"X-Forwarded-For: 198.51.100.1"}, 200},
		{trusted, []string{"X-Forwarded-For: 203.0.113.7, 198.51.100.1:81"}, 429},
		{trusted, []string{"X-Forwarded-For: 198.51.100.2"}, 200},
		{trusted, []string{"X-Forwarded-For: 198.51.100.1", "X-User: ann"}, 200},
		{trusted, []string{"X-Forwarded-For: 198.51.100.3", "X-User: forged", "X-User: ann"}, 429},
		{stranger, []string{"X-Forwarded-For: 198.51.100.4", "X-User: bob"}, 200},
		{stranger, []string{"X-Forwarded-For: 198.51.100.5", "X-User: cat"}, 429},
	} {
		w := ask(door, "/v1/forward-auth?client_key=me&rule_id=other&cost=0", step.peer, step.lines...)
		if w.Code != step.status || w.Header().Get("X-RateLimit-Limit") != "1" || (w.Code == 429) != (w.Header().Get("Retry-After") != "") {
			t.Fatalf("%+v: got %d with %v", step, w.Code, w.Header())
		}
	}
	if n := strings.Count(log.String(), "--trusted-proxies"); n != 1 {
		t.Errorf("want one warning about the untrusted peer, got %q", log)
	}
}

func TestForwardAuthSeesThroughRespelledPaths(t *testing.T) {
	door, _ := newForwardAuth(t)
	ask(door, "/v1/forward-auth", trusted)
	for uri, status := range map[string]int{
		"//login": 429, "/login/": 429, "/x/../login": 429, "/%6cogin": 429, "/login?a=%": 429,
		"http://api.test/login?a": 429, "/login?next=http://a/b": 429, "/loginx": 200, "http://login": 200,
	} {
		if w := ask(door, "/v1/forward-auth", trusted, "X-Forwarded-Uri: "+uri, "X-Original-URI: /other"); w.Code != status {
			t.Errorf("%s: got %d, want %d", uri, w.Code, status)
		}
	}
}

func TestNginxGetsEveryRefusalAs403(t *testing.T) {
	const route = "/v1/forward-auth/nginx"
	door, _ := newForwardAuth(t)
	outage := New(doortest.WithoutRules(t, true), quiet(Config{}))
	for _, step := range []struct {
		w      *httptest.ResponseRecorder
		status int
		real   string
	}{
		{ask(door, route, trusted), 200, "200"},
		{ask(door, route, trusted), 403, "429"},
		{ask(door, route, trusted, "X-Forwarded-Uri: ", "X-Original-URI: /login"), 403, "429"},
		{ask(door, route, trusted, "X-Original-URI: /other"), 403, "400"},
		{ask(door, route, trusted, "X-Original-Method: GET"), 403, "400"},
		{ask(outage, route, trusted), 403, "503"},
	} {
		if h := step.w.Header(); step.w.Code != step.status || h.Get("X-Penstock-Status") != step.real || step.w.Body.Len() > 0 {
			t.Errorf("got %d with %v and %q, want %d for %s", step.w.Code, h, step.w.Body, step.status, step.real)
		}
	}
}
