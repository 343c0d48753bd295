//go:build unix

package httplimit_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/gateway/httplimit"
)

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) WriteHeader(int)             {}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkMiddleware500Rules serves a request that one rule of 500 matches. Its
// check-ns/op is a bare Check of the same bucket, and own-ns/op all the rest:
// identity, matching, context and headers. Both are the process's CPU time, so
// they include garbage collection.
func BenchmarkMiddleware500Rules(b *testing.B) {
	rules := make([]rule.Rule, 500)
	for i := range rules {
		rules[i] = rule.Rule{
			ID:    "rule-" + strconv.Itoa(i),
			Match: rule.Match{"method": rule.Is("GET"), "path": rule.Is("/api/v1/service-" + strconv.Itoa(i) + "/{id}/*"), "plan": rule.Is("free", "pro")},
			KeyBy: []string{"api_key"}, Capacity: 1e12, Rate: "100/min",
		}
	}
	limiter := newLimiter(b, rules...)
	identity := gateway.Attributes{"api_key": "key-0123456789", "plan": "pro"}
	served := 0
	handler := httplimit.New(limiter, httplimit.Config{Identify: func(*http.Request) gateway.Attributes { return identity }})(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ }))
	w, r := discard{http.Header{}}, httptest.NewRequest(http.MethodGet, "/api/v1/service-250/42/items", nil)

	b.ReportAllocs()
	start := cpuTime(b)
	for b.Loop() {
		clear(w.header)
		handler.ServeHTTP(w, r)
	}
	requests := cpuTime(b) - start
	if served != b.N || w.header.Get("RateLimit") == "" {
		b.Fatalf("served %d of %d, with headers %v", served, b.N, w.header)
	}
	start = cpuTime(b)
	for range b.N {
		if _, err := limiter.Check(r.Context(), "key-0123456789", "rule-250", 1); err != nil {
			b.Fatal(err)
		}
	}
	checks := cpuTime(b) - start
	b.ReportMetric(float64(checks)/float64(b.N), "check-ns/op")
	b.ReportMetric(float64(requests-checks)/float64(b.N), "own-ns/op")
}
