// Plans limits an HTTP API by each customer's plan, and strangers by their IP.
//
// It keeps its buckets in this process. To share them among gateways, store the
// same rules in a cluster and set Nodes in place of Rules.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/gateway/httplimit"
)

func main() {
	byKey := []string{"api_key"}
	limiter, err := gateway.New(gateway.Config{Rules: []rule.Rule{
		{ID: "strangers", Match: rule.Match{"plan": {Absent: true}}, KeyBy: []string{"ip"}, Rate: "2/min"},
		{ID: "free-plan", Match: rule.Match{"plan": rule.Is("free", "trial")}, KeyBy: byKey, Rate: "5/min"},
		{ID: "pro-plan", Match: rule.Match{"plan": rule.Is("pro")}, KeyBy: byKey, Rate: "1000/min"},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	// A key counts as an identity only once it has been looked up. Otherwise a
	// client would get a new bucket with every key that it makes up.
	plans := map[string]string{"key-ada": "free", "key-grace": "pro"}
	limit := httplimit.New(limiter, httplimit.Config{Identify: func(r *http.Request) gateway.Attributes {
		key := r.Header.Get("X-Api-Key")
		if plan, ok := plans[key]; ok {
			return gateway.Attributes{"api_key": key, "plan": plan}
		}
		return nil
	}})
	api := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }))

	for _, key := range []string{"key-ada", "key-grace", "made-up"} {
		statuses := map[int]int{}
		var policy string
		for range 8 {
			request, reply := httptest.NewRequest(http.MethodGet, "/api/things", nil), httptest.NewRecorder()
			request.Header.Set("X-Api-Key", key)
			api.ServeHTTP(reply, request)
			statuses[reply.Code]++
			policy = reply.Header().Get("RateLimit-Policy")
		}
		fmt.Printf("%s: %d served and %d refused under %s\n", key, statuses[http.StatusOK], statuses[http.StatusTooManyRequests], policy)
	}
}
