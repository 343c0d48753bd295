package httpdoor

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway/door/internal/doortest"
)

func quiet(config Config) Config {
	config.Logger = slog.New(slog.DiscardHandler)
	return config
}

func newDoor(t testing.TB) http.Handler {
	return New(doortest.Limiter(t,
		rule.Rule{ID: "api", Capacity: 10, Rate: "1/hour"},
		rule.Rule{ID: "login", Rate: "2/hour", KeyBy: []string{"user"}, Match: rule.Match{"path": rule.Is("/login")}},
		rule.Rule{ID: "trial", Rate: "1/hour", KeyBy: []string{"user"}, Shadow: true},
	), quiet(Config{}))
}

func post(door http.Handler, route, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/v1/"+route, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d says
	w := httptest.NewRecorder()
	door.ServeHTTP(w, r)
	return w
}

func decode(t *testing.T, w *httptest.ResponseRecorder) (d decisionBody) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &d); err != nil {
		t.Fatalf("%v in %q", err, w.Body)
	}
	return d
}

func TestRoutes(t *testing.T) {
	door := newDoor(t)
	for _, step := range []struct {
		route, body string
		status      int
		rule        string
		remaining   int64
	}{
		{"check", `{"client_key":"a","rule_id":"api"}`, 200, "api", 9},
		{"check", "\uFEFF" + `{"client_key":"a","rule_id":"api","cost":7}` + "\r\n", 200, "api", 2},
		{"check", `{"client_key":"a","rule_id":"api","cost":5}`, 429, "api", 2},
		{"check", `{"client_key":"a","rule_id":"api","peek":true}`, 200, "api", 2},
		{"refund", `{"client_key":"a","rule_id":"api","cost":99}`, 200, "api", 10},
		{"spend", `{"client_key":"a","rule_id":"api","cost":12}`, 200, "api", 0},
		{"refund", `{"client_key":"a","rule_id":"api","cost":2}`, 200, "api", 0},
		{"check-all", `{"checks":[{"client_key":"b","rule_id":"login"},{"client_key":"a","rule_id":"api"}]}`, 429, "api", 0},
		{"check-all", `{"checks":[{"client_key":"b","rule_id":"login"},{"client_key":"c","rule_id":"api"}]}`, 200, "login", 1},
		{"check-request", `{"attributes":{"user":"b","path":"/login"}}`, 200, "login", 0},
		{"check-request", `{"attributes":{"user":"b","path":"/login"}}`, 429, "login", 0},
		{"check-request", `{"attributes":{}}`, 200, "", 0},
	} {
		w := post(door, step.route, step.body)
		if d := decode(t, w); w.Code != step.status || d.Allowed != (w.Code == 200) || d.RuleID != step.rule || d.Remaining != step.remaining {
			t.Fatalf("%+v: got %d %s", step, w.Code, w.Body)
		}
	}
	w := post(door, "check-request", `{"attributes":{"user":"b"}}`)
	if d := decode(t, w); !d.Allowed || !slices.Equal(d.ShadowRefused, []string{"trial"}) || w.Header().Get("RateLimit") != "" {
		t.Errorf("under a shadow rule alone: got %s with %v", w.Body, w.Header())
	}
}

func TestKeysThatWouldMergeAreRefused(t *testing.T) {
	door := newDoor(t)
	for key, want := range map[string]int{
		`\ud800`: 400, `\uDC00`: 400, `\ud800\ud801`: 400, `\ud800x\udc00`: 400, `\\\ud800`: 400, "\xff": 400,
		`\ud83d\ude00`: 200, `\\ud800`: 200, `\ufffd`: 200,
	} {
		if w := post(door, "check", `{"rule_id":"api","client_key":"`+key+`"}`); w.Code != want {
			t.Errorf("%q: got %d %s", key, w.Code, w.Body)
		}
	}
}

func TestWhoeverWaitsAsToldPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		door := New(doortest.Limiter(t, rule.Rule{ID: "api", Capacity: 1, Rate: "3/4s"}), Config{})
		const check = `{"client_key":"a","rule_id":"api"}`
		post(door, "check", check)
		w := post(door, "check", check)
		const want = `{"allowed":false,"remaining":0,"retry_after_ms":1334,"reset_after_ms":1334,"limit":1,"rule_id":"api","source":"node"}`
		if got := strings.TrimSpace(w.Body.String()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		for name, want := range map[string]string{
			"Retry-After": "2", "X-RateLimit-Limit": "1", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "2",
			"RateLimit": `"api";r=0;t=2`, "Content-Type": "application/json",
		} {
			if got := w.Header().Get(name); got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
		time.Sleep(1334 * time.Millisecond)
		if w := post(door, "check", check); w.Code != http.StatusOK {
			t.Errorf("after the wait: %s", w.Body)
		}
	})
}

func TestBadInputNamesItsCauseAndSpendsNothing(t *testing.T) {
	door := newDoor(t)
	const good = `{"client_key":"a","rule_id":"api"}`
	for _, c := range []struct {
		route, body string
		status      int
		cause       string
	}{
		{"check", ``, 400, "empty"},
		{"check", `client_key=a`, 400, "not JSON"},
		{"check", `[]`, 400, "the body must be an object"},
		{"check", good + good, 400, "goes on"},
		{"check", good + strings.Repeat(" ", maxBody), 413, "over 1048576 bytes"},
		{"check", "{\"client_key\":\"\xff\",\"rule_id\":\"api\"}", 400, "UTF-8"},
		{"check", `{"client_key":"a"}`, 400, "rule_id"},
		{"check", `{"rule_id":"api"}`, 400, "client key"},
		{"check", `{"client_key":7,"rule_id":"api"}`, 400, "client_key must be a string"},
		{"check", `{"client_key":"` + strings.Repeat("a", 1025) + `","rule_id":"api"}`, 400, "1024"},
		{"check", `{"client_key":"a","rule_id":"nope"}`, 404, `unknown rule "nope"`},
		{"check", `{"client_key":"a","rule_id":"api","costs":2}`, 400, `unknown field "costs"`},
		{"check", `{"client_key":"a","rule_id":"api","cost":0}`, 400, "cost"},
		{"check", `{"client_key":"a","rule_id":"api","cost":1.5}`, 400, "cost must be a 64-bit integer"},
		{"check", `{"client_key":"a","rule_id":"api","cost":11}`, 400, "never fit"},
		{"refund", `{"client_key":"a","rule_id":"api","cost":-3}`, 400, "cost"},
		{"spend", `{"client_key":"a","rule_id":"api","cost":9223372036854775807}`, 400, "cost"},
		{"spend", `{"client_key":"a","rule_id":"api","peek":true}`, 400, "peek"},
		{"check-all", `{}`, 400, "0 checks"},
		{"check-all", `{"checks":[` + strings.Repeat(good+",", 256) + good + `]}`, 400, "257 checks"},
		{"check-all", `{"checks":[` + good + `,{"client_key":"a"}]}`, 400, "checks[1]"},
		{"check-all", `{"checks":[` + good + `,{"client_key":"a","rule_id":"nope"}]}`, 404, "nope"},
		{"check-request", `{}`, 400, "attributes is missing"},
		{"check-request", `{"attributes":{"user":7}}`, 400, "must be a string"},
		{"nope", good, 404, "no such route"},
	} {
		w := post(door, c.route, c.body)
		var problem struct{ Detail string }
		err := json.Unmarshal(w.Body.Bytes(), &problem)
		if err != nil || w.Code != c.status || !strings.Contains(problem.Detail, c.cause) || w.Header().Get("Content-Type") != "application/problem+json" {
			t.Errorf("%s %.70q: got %d %s; want %d and %q", c.route, c.body, w.Code, w.Body, c.status, c.cause)
		}
	}

	w := httptest.NewRecorder()
	door.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/check", strings.NewReader(good)))
	if w.Code != http.StatusMethodNotAllowed || w.Header().Get("Allow") != "POST" {
		t.Errorf("GET: got %d, %v", w.Code, w.Header())
	}
	w = httptest.NewRecorder()
	unannounced := io.MultiReader(strings.NewReader(good + strings.Repeat(" ", maxBody)))
	door.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/check", unannounced))
	if w.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("a long body of unknown length: got %d", w.Code)
	}
	if d := decode(t, post(door, "check", good)); d.Remaining != 9 {
		t.Errorf("the first good check left %d", d.Remaining)
	}
}

func TestWithoutRules(t *testing.T) {
	const check = `{"client_key":"a","rule_id":"api"}`
	for refuse, status := range map[bool]int{false: 200, true: 503} {
		door := New(doortest.WithoutRules(t, refuse), Config{})
		w := post(door, "check", check)
		if w.Code != status || decode(t, w).Source != "unavailable" || refuse != (w.Header().Get("Retry-After") == "1") {
			t.Errorf("refuse=%v: got %d %s with %v", refuse, w.Code, w.Body, w.Header())
		}
		if w := post(door, "refund", check); w.Code != http.StatusServiceUnavailable {
			t.Errorf("a refund that no node confirmed: got %d %s", w.Code, w.Body)
		}
	}
}

func FuzzBody(f *testing.F) {
	for _, seed := range []string{
		`{"client_key":"a","rule_id":"api","cost":2,"peek":true}`, `{"checks":[{"client_key":"a","rule_id":"api"},null]}`,
		`{"attributes":{"path":"//login%","user":"\ud800","ip":"::1"}}`, `null`, `{"cost":-9223372036854775808}`,
	} {
		f.Add(seed)
	}
	door := newDoor(f)
	f.Fuzz(func(t *testing.T, body string) {
		for _, route := range []string{"check", "check-all", "check-request", "refund", "spend"} {
			if w := post(door, route, body); w.Code >= 500 || !json.Valid(w.Body.Bytes()) {
				t.Fatalf("%s: got %d %q", route, w.Code, w.Body)
			}
		}
	})
}
